"""Each node's impressions in order of time, with running sums: the source of all counters.

A user's or an item's are its own. Those of a group, such as a tag, are its members', from
the time when each was known to be one.
"""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor
from gmtctr.data.arrays import FieldArrays
from gmtctr.graph.visibility import visible_end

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


@accessor
def visible_history(history: History, node: int, horizon: int) -> tuple[int, int]:
    start = history.start[node]
    return start, visible_end(history.time, start, history.start[node + 1], horizon)


@accessor
def sum_of_last(history: History, start: int, end: int, count: int, s: int) -> float:
    """The sum of signal `s` over the last `count` of the entries `start:end`."""
    if end == start:
        return 0.0
    return history.total[end - 1, s] - (
        history.total[end - count - 1, s] if end - count > start else 0
    )


@accessor
def scaled_age(history: History, age: int) -> float:
    """On a log scale: 0 for just now, 1 for as long as training lasted."""
    if history.scale[0] == 0:
        return 0.0
    return min(
        np.log1p(age / history.scale[0]) / np.log1p(history.scale[1] / history.scale[0]), 1.2
    )
