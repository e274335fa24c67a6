"""At what moments a user clicks items, and at what moments an item is clicked by users.

Some users click what has just appeared, and others what is past its peak. Some items open a visit,
and others are reached from within one. So each of a root's latest clicks recalls the *state* of its
other end at that time, and those states are compared with that of the row's other root now.
"""

from functools import partial

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.features.block import NO_COLUMNS, ROW_BLOCKS, Block, Source, Subjects, declare
from gmtctr.graph.store.history import (
    History,
    is_click,
    is_named,
    prefetch_start,
    scaled_age,
    scaled_count,
    visible_history,
)

CLICKS, DEPTH = 32, 400  # the latest clicks that are read, among so many impressions
PACE = 10  # impressions
STATES = ("idle", "pace", "tenure", "count")
_LONGEST = 1.2  # the largest scaled age


@declare(ROW_BLOCKS)
def moments(source: Source) -> Block:
    data = source.dataset.settings
    if not data.timed or len(data.roots) < 2:
        return NO_COLUMNS
    groups = {part: [f"moments.{s}.{part}" for s in STATES] for part in ("mean", "last", "near")}
    work = np.zeros(CLICKS, np.int64), np.zeros((CLICKS + 1, len(STATES)))
    return Block(partial(_fill, *work), **groups)


@accessor
def _state(history: History, node: int, now: int, horizon: int, out: np.ndarray) -> None:
    """The ages of a node's last impression, its `PACE`-th last and its first; and their number."""
    start, end = visible_history(history, node, horizon)
    size, time = end - start, history.time
    out[0] = 2 * (scaled_age(history, now - time[end - 1]) if size else _LONGEST) - 1
    out[1] = 2 * (scaled_age(history, now - time[end - PACE]) if size >= PACE else _LONGEST) - 1
    out[2] = 2 * (scaled_age(history, now - time[start]) if size else 0.0) - 1
    out[3] = scaled_count(size) - 1.5


@accessor
def _recall(subjects: Subjects, k: int, clicks: np.ndarray, states: np.ndarray) -> int:
    """Fill in the state at each of a subject's clicks, the latest first. Returns their number."""
    history, horizon = subjects.history, subjects.roots.horizon[subjects.row[k]]
    found = named = 0
    for at in range(subjects.end[k] - 1, max(subjects.start[k], subjects.end[k] - DEPTH) - 1, -1):
        if is_click(history, at, horizon):
            prefetch_start(history, history.other[at])
            clicks[found], found = at, found + 1
            if found == CLICKS:
                break
    for at in clicks[:found]:
        if is_named(history, history.other[at]):
            _state(history, history.other[at], history.time[at], history.time[at], states[named])
            named += 1
    return named


@kernel
def _fill(
    clicks: np.ndarray, states: np.ndarray, subjects: Subjects, out: np.ndarray,
    mean: int, last: int, near: int,
) -> None:  # fmt: skip
    roots, present, size = subjects.roots, states[CLICKS], 0
    for k, row in enumerate(subjects.row):
        if k == 0 or subjects.twin[k] != k - 1:
            size = _recall(subjects, k, clicks, states)
        opposite = roots.node[row, 1 - subjects.slot[k]]
        _state(subjects.history, opposite, roots.time[row], roots.horizon[row], present)
        for s in range(len(present) if size else 0):
            total = nearness = 0.0
            for state in states[:size, s]:
                total, nearness = total + state, nearness + max(1 - abs(state - present[s]), 0)
            out[k, mean + s], out[k, last + s] = 2 * total / (size + 1), states[0, s]
            out[k, near + s] = 2 * nearness / (size + 1)
