"""Each node's impressions in order of time, with running sums: the source of all counters.

A user's or an item's are its own. Those of a group, such as a tag, are its members', from
the time when each was known to be one. Feature blocks read labels, outcomes and their sums only
through the accessors here.
"""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.data.arrays import FieldArrays
from gmtctr.graph.visibility import visible_end
from gmtctr.prefetch import prefetch, prefetch_span

PRIOR = 2.0  # average impressions added to each mean, so that a few rows do not swing it
_CONTEXT_FIELDS = 6  # the first of each kind


class Context(NamedTuple):
    """The part of their context by which rows are compared."""

    categories: np.ndarray
    numbers: np.ndarray

    @classmethod
    def of(cls, values: FieldArrays, rows: np.ndarray | slice) -> "Context":
        parts = values.categories, values.numbers
        return cls(*(np.ascontiguousarray(part[rows, :_CONTEXT_FIELDS]) for part in parts))


class History(NamedTuple):
    start: np.ndarray  # per node
    time: np.ndarray  # per entry, as are the next four
    other: np.ndarray  # the item of a user's impression, the user of an item's
    row: np.ndarray
    signal: np.ndarray  # (entries, signals)
    total: np.ndarray  # (entries, signals): the node's sum up to and with this entry
    categories: np.ndarray  # per log row, as are the next two: see `Context`
    numbers: np.ndarray
    row_signal: np.ndarray  # (log rows, signals)
    group_start: np.ndarray  # per node, into the next three
    group: np.ndarray  # the groups that a user or an item belongs to
    grouping: np.ndarray  # the relation through which it does
    group_since: np.ndarray  # and when that became known
    scale: np.ndarray  # a short gap between a user's rows, and the span of training; or zeros
    to_end: int = 1  # as in `Edges`, for `start` and for `group_start`


@accessor
def visible_history(history: History, node: int, horizon: int) -> tuple[int, int]:
    start, end = history.start[node], history.start[node + history.to_end]
    return start, visible_end(history.time, start, end, horizon)


@accessor
def prefetch_times(history: History, node: int) -> None:
    prefetch_span(history.time, history.start[node], history.start[node + history.to_end])


@accessor
def is_named(history: History, other: int) -> bool:
    """Whether the other end of an impression is one user or item. The anonymous have no history."""
    return history.start[other + history.to_end] > history.start[other]


@accessor
def groups_of(history: History, node: int) -> tuple[int, int]:
    return history.group_start[node], history.group_start[node + history.to_end]


@kernel
def sum_up(first: np.ndarray, entries: np.ndarray, signal: np.ndarray, total: np.ndarray) -> None:
    """Give these entries, in order, their running sums. Each one's list begins at `first`."""
    for k, at in enumerate(entries):
        for s in range(total.shape[1]):
            total[at, s] = signal[at, s] + (total[at - 1, s] if at > first[k] else 0.0)


@accessor
def signal_at(history: History, at: int, s: int) -> float:
    """Signal `s` of an entry. Signal 0 is the label, and the others are the outcomes."""
    return history.signal[at, s]


@accessor
def signal_of_row(history: History, row: int, s: int) -> float:
    return history.row_signal[row, s]


@accessor
def is_click(history: History, at: int) -> bool:
    return signal_at(history, at, 0) > 0


@accessor
def prefetch_sum(history: History, end: int) -> None:
    prefetch(history.total, end - 1)


@accessor
def sum_of_last(history: History, start: int, end: int, count: int, s: int) -> float:
    """The sum of signal `s` over the last `count` of the entries `start:end`."""
    if end == start:
        return 0.0
    return history.total[end - 1, s] - (
        history.total[end - count - 1, s] if end - count > start else 0
    )


@accessor
def mean_of(history: History, start: int, end: int, s: int) -> float:
    return sum_of_last(history, start, end, end - start, s) / (end - start + PRIOR)


@accessor
def surprise_of(history: History, start: int, end: int, row: int, s: int) -> float:
    """How far a log row among the entries `start:end` lies above the mean of the others."""
    own = signal_of_row(history, row, s)
    others = sum_of_last(history, start, end, end - start, s) - own
    return own - others / (end - start - 1 + PRIOR)


@accessor
def non_clicks_before(history: History, start: int, end: int) -> int:
    """Count at least half of the run of non-clicks that ends at `end`, without reading it all."""
    miss, count = np.float64(signal_at(history, end - 1, 0)), 1
    # A click would raise the sum by 1 or more.
    while 2 * count <= end - start and (
        sum_of_last(history, start, end, 2 * count, 0) < 2 * count * miss + 0.5
    ):
        count *= 2
    return count


@accessor
def scaled_count(count: float) -> float:
    return np.log1p(count) / 2


@accessor
def scaled_age(history: History, age: int) -> float:
    """On a log scale: 0 for just now, 1 for as long as training lasted."""
    if history.scale[0] == 0:
        return 0.0
    return min(
        np.log1p(age / history.scale[0]) / np.log1p(history.scale[1] / history.scale[0]), 1.2
    )
