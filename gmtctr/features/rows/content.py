"""How close the candidate's content is to that of the items that the user clicked and skipped.

Each text or vector column of the item table gives five columns, from the cosines between the
candidate and the user's latest impressions:

- `clicked` and `skipped`: their mean over the clicks, and over the other impressions;
- `nearest`: the largest among the clicks;
- `lift` and `close_lift`: by how much the user's click rate on like items exceeds that on all the
  latest. An item weighs its positive cosine in the first, and the cube of that in the second.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gmtctr.compiled import accessor, kernel
from gmtctr.data.dataset import EntitySet
from gmtctr.data.schema import ITEM
from gmtctr.features.block import NO_COLUMNS, ROW_BLOCKS, Block, Source, Subjects, declare
from gmtctr.features.sequences import with_history
from gmtctr.features.taste import Visits
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.history import History, is_click, visible_history
from gmtctr.nn.kernels.simd import FLOAT, emit_total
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
    return Block(partial(_fill, source.graph, items), first=names)


def _fill(graph: Graph, items: EntitySet, subjects: Subjects, out: np.ndarray, first: int) -> None:
    visits, first_item = Visits.of(subjects.roots), int(graph.nodes.first[1])
    past = np.full((len(visits.user), LENGTH), first_item)  # NOBODY, who has no vector
    clicked = np.zeros(past.shape, bool)
    _read_past(subjects.history, visits, past, clicked)
    size = LENGTH - (past[:, ::-1] == first_item).cumprod(axis=1).sum(axis=1)
    row, place, at = with_history(graph, visits.user, visits.horizon, size, LENGTH)
    past[row, place], clicked[row, place] = graph.edges.neighbour[at], True
    past -= first_item
    named = past.nonzero()
    past[named] = items.rows_at(past[named], visits.time[named[0]])
    candidate = items.rows_at(subjects.node - first_item, subjects.roots.time)
    for k, stored in enumerate(items.values.vectors):
        vectors, scale = np.ascontiguousarray(stored).view(), np.empty(LENGTH, np.float32)
        vectors.flags.writeable = False  # so that stored and live arrays share one compilation
        column = first + k * len(_COLUMNS)
        _compare(visits.bounds, past, clicked, candidate, vectors, scale, out, column)


@kernel
def _read_past(history: History, visits: Visits, past: np.ndarray, clicked: np.ndarray) -> None:
    for v, horizon in enumerate(visits.horizon):
        start, end = visible_history(history, visits.user[v], horizon)
        for back in range(min(end - start, LENGTH)):
            past[v, back] = history.other[end - 1 - back]
            clicked[v, back] = is_click(history, end - 1 - back, horizon)


@intrinsic
def _sum_of_products(typing: Any, left: Any, right: Any) -> Any:
    """Adds in one order on every CPU. Left to LLVM, the order and so the last bit would vary."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = [context.make_array(left)(context, builder, argument) for argument in arguments]
        start, total = rows[0].nitems.type(0), FLOAT(0)
        for lanes in (16, 4, 1):
            kind, end = (
                ir.VectorType(FLOAT, lanes),
                builder.and_(rows[0].nitems, start.type(-lanes)),
            )
            sums = cgutils.alloca_once_value(builder, kind(None))
            with cgutils.for_range_slice(builder, start, end, start.type(lanes)) as (at, _):
                places = (
                    builder.bitcast(builder.gep(r.data, [at]), kind.as_pointer()) for r in rows
                )
                product = builder.fmul(*(builder.load(place, align=4) for place in places))
                builder.store(builder.fadd(builder.load(sums), product), sums)
            start, total = end, builder.fadd(total, emit_total(builder, builder.load(sums)))
        return total

    return (types.float32(left, right), generate) if left.layout == "C" else None


@accessor
def _dot(vectors: np.ndarray, a: int, b: int) -> float:
    return _sum_of_products(vectors[np.uint64(a)], vectors[np.uint64(b)])


@kernel
def _compare(
    bounds: np.ndarray, past: np.ndarray, clicked: np.ndarray, candidate: np.ndarray,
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
            length = np.sqrt(_dot(vectors, candidate[k], candidate[k]))
            if not (length and shown):
                continue
            to_clicks = to_skips = nearest = lift = close_lift = 0.0
            weight, close_weight = _PRIOR, _CLOSE_PRIOR
            for j, row in enumerate(rows):
                if scale[j]:
                    cosine = _dot(vectors, candidate[k], row) * scale[j] / length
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
