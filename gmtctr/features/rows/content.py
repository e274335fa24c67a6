"""How close the candidate's content is to that of the items that the user clicked and skipped.

Each text or vector column of the item table gives five columns, from the cosines between the
candidate and the user's latest impressions:

- `clicked` and `skipped`: their mean over the clicks, and over the other impressions;
- `nearest`: the largest among the clicks;
- `lift` and `close_lift`: by how much the user's click rate on like items exceeds that on all the
  latest. An item weighs its positive cosine in the first, and the cube of that in the second.
"""

from functools import partial

import numpy as np

from gmtctr.compiled import compile_with, kernel
from gmtctr.data.dataset import EntitySet
from gmtctr.data.schema import ITEM
from gmtctr.features.block import NO_COLUMNS, ROW_BLOCKS, Block, Source, Subjects, declare
from gmtctr.features.taste import Visits
from gmtctr.graph.store.history import History, is_click, visible_history
from gmtctr.prefetch import prefetch

LENGTH = 100  # the user's latest impressions that are read
_COLUMNS = ("clicked", "skipped", "nearest", "lift", "close_lift")
_PRIOR, _CLOSE_PRIOR = 1.0, 0.25  # weight with no lift, added to each mean
_GAIN = 4.0  # spreads the columns over about -2 to 2
_LINE = 16  # floats in a cache line


@declare(ROW_BLOCKS)
def content(source: Source) -> Block:
    items = source.dataset.entities[ITEM]
    if source.side == 0 or not (fields := items.encoders.vector_fields):
        return NO_COLUMNS
    names = [f"content.{field.name}.{column}" for field in fields for column in _COLUMNS]
    return Block(partial(_fill, items, int(source.graph.nodes.first[1])), first=names)


def _fill(
    items: EntitySet, first_item: int, subjects: Subjects, out: np.ndarray, first: int
) -> None:
    visits = Visits.of(subjects.roots)
    past = np.full((len(visits.user), LENGTH), first_item)  # NOBODY, who has no vector
    clicked = np.zeros(past.shape, bool)
    _read_past(subjects.history, visits, past, clicked)
    past -= first_item
    named = past.nonzero()
    past[named] = items.rows_at(past[named], visits.time[named[0]])
    own = items.rows_at(subjects.node - first_item, subjects.roots.time)
    for k, stored in enumerate(items.values.vectors):
        vectors, scale = stored.view(), np.empty(LENGTH, np.float32)
        vectors.flags.writeable = False  # so that stored and live arrays share one compilation
        column = first + k * len(_COLUMNS)
        _compare(visits.bounds, past, clicked, own, vectors, scale, out, column)


@kernel
def _read_past(history: History, visits: Visits, past: np.ndarray, clicked: np.ndarray) -> None:
    for v, horizon in enumerate(visits.horizon):
        start, end = visible_history(history, visits.user[v], horizon)
        for back in range(min(end - start, LENGTH)):
            past[v, back] = history.other[end - 1 - back]
            clicked[v, back] = is_click(history, end - 1 - back, horizon)


@compile_with(_nrt=False, fastmath={"reassoc", "contract"})
def _dot(vectors: np.ndarray, a: int, b: int) -> float:
    total = np.float32(0)
    for c in range(np.uint64(vectors.shape[1])):
        total += vectors[np.uint64(a), c] * vectors[np.uint64(b), c]
    return total  # type: ignore[return-value]


@kernel
def _compare(
    bounds: np.ndarray, past: np.ndarray, clicked: np.ndarray, own: np.ndarray,
    vectors: np.ndarray, scale: np.ndarray, out: np.ndarray, column: int,
) -> None:  # fmt: skip
    for v, rows in enumerate(past):
        for row in rows:
            if row:
                for c in range(0, vectors.shape[1], _LINE):
                    prefetch(vectors[row], c)
        shown = clicks = 0
        for j, row in enumerate(rows):
            square = _dot(vectors, row, row) if row else 0
            scale[j] = 1 / np.sqrt(square) if square else 0
            shown, clicks = shown + (square > 0), clicks + (square > 0 and clicked[v, j])
        for k in range(bounds[v], bounds[v + 1]):
            length = np.sqrt(_dot(vectors, own[k], own[k]))
            if not (length and shown):
                continue
            to_clicks = to_skips = nearest = lift = close_lift = 0.0
            weight, close_weight = _PRIOR, _CLOSE_PRIOR
            for j, row in enumerate(rows):
                if scale[j]:
                    cosine = _dot(vectors, own[k], row) * scale[j] / length
                    if clicked[v, j]:
                        to_clicks, nearest = to_clicks + cosine, max(nearest, cosine)
                    else:
                        to_skips += cosine
                    like, surprise = max(cosine, 0.0), clicked[v, j] - clicks / shown
                    lift, weight = lift + like * surprise, weight + like
                    close_lift, close_weight = (
                        close_lift + like**3 * surprise,
                        close_weight + like**3,
                    )
            out[k, column] = _GAIN * to_clicks / (clicks + _PRIOR)
            out[k, column + 1] = _GAIN * to_skips / (shown - clicks + _PRIOR)
            out[k, column + 2] = _GAIN / 2 * nearest
            out[k, column + 3] = _GAIN * lift / weight
            out[k, column + 4] = _GAIN * close_lift / close_weight
