"""Each node's impressions in order of time, with running sums: the source of all counters.

A user's or an item's are its own. Those of a group, such as a tag, are its members', from
the time when each was known to be one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gmtctr.compiled import accessor, kernel
from gmtctr.data.arrays import FieldArrays
from gmtctr.data.dataset import TRAIN, Dataset
from gmtctr.data.times import EARLIEST
from gmtctr.graph.edges import EdgeList, Nodes
from gmtctr.graph.visibility import visible_end

_CONTEXT_FIELDS = 6  # the first of each kind
_OUTCOME_VALUES = 4  # of a categorical outcome, the most frequent values are counted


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


def row_signals(dataset: Dataset) -> np.ndarray:
    """The label and the outcomes of each row, standardised on the training rows."""
    log = dataset.log
    columns = [log.label, *log.outcomes.numbers.T]
    for codes, field in zip(log.outcomes.categories.T, dataset.outcomes.fields, strict=False):
        columns += [codes == code for code in range(1, min(field.size - 1, _OUTCOME_VALUES + 1))]
    signals = np.column_stack(columns).astype(np.float64)
    train = signals[log.part == TRAIN]
    return ((signals - train.mean(0)) / np.maximum(train.std(0), 0.05)).astype(np.float32)


def time_scale(dataset: Dataset) -> np.ndarray:
    if not dataset.settings.timed:
        return np.zeros(2)
    train = dataset.log.rows_of(TRAIN)
    time, user = dataset.log.time[train], dataset.log.user[train]
    order = np.argsort(user, kind="stable")
    gaps = np.diff(time[order])[np.diff(user[order]) == 0]
    span = max(float(time[-1] - time[0]), 2.0)
    short = np.quantile(gaps[gaps > 0], 0.05) if (gaps > 0).any() else span / 1000
    return np.array([min(short, span / 2), span])


def build_history(
    dataset: Dataset,
    nodes: Nodes,
    signals: np.ndarray,
    content: np.ndarray,
    groupings: Sequence[EdgeList],
) -> History:
    """`groupings` lead from users or items to their groups. `content` hashes each log row."""
    log, count = dataset.log, len(nodes.type)
    rows = np.flatnonzero(log.is_edge)
    user, item = log.user[rows] + nodes.first[0], log.item[rows] + nodes.first[1]
    order = np.lexsort((content[rows], nodes.hash[item], nodes.hash[user], log.time[rows]))
    rows, user, item = rows[order], user[order], item[order]

    def incidence(near: np.ndarray, far: np.ndarray, width: int) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(near), bool), (near, far)), shape=(count, width))

    none = np.zeros(0, np.int64)
    member = np.concatenate([none, *(edges.source for edges in groupings)])
    group = np.concatenate([none, *(edges.target for edges in groupings)])
    grouping = np.repeat(np.arange(len(groupings)), [len(edges.source) for edges in groupings])
    since = np.full(len(member), EARLIEST)
    for number, edges in enumerate(groupings):
        if edges.since is not None:
            since[grouping == number] = edges.since
    ends, entries = np.r_[user, item], np.tile(np.arange(len(rows)), 2)
    named = ~np.isin(ends, nodes.first)
    own = incidence(ends[named], entries[named], len(rows))
    membership, shared = own[member].nonzero()
    joined = since[membership] <= log.time[rows[shared]]
    lists = own + incidence(group[membership[joined]], shared[joined], len(rows))
    lists.sort_indices()

    start, entry = lists.indptr.astype(np.int64), lists.indices
    of_user = np.arange(len(entry)) < start[nodes.first[1]]
    signal = signals[rows[entry]]
    total = signal.astype(np.float64)
    _accumulate(start, total)
    order = np.lexsort((nodes.hash[group], grouping, member))
    return History(
        start=start,
        time=log.time[rows[entry]],
        other=np.where(of_user, item[entry], user[entry]).astype(np.int32),
        row=rows[entry],
        signal=signal,
        total=total,
        **Context.of(log.context, slice(None))._asdict(),
        row_signal=signals,
        group_start=np.searchsorted(member[order], np.arange(count + 1)),
        group=group[order].astype(np.int32),
        grouping=grouping[order].astype(np.int32),
        group_since=since[order],
        scale=time_scale(dataset),
    )


@kernel
def _accumulate(start: np.ndarray, total: np.ndarray) -> None:
    # List by list, so that no other node's rows reach a sum, not even through rounding.
    for node in range(len(start) - 1):
        for at in range(start[node] + 1, start[node + 1]):
            for s in range(total.shape[1]):
                total[at, s] += total[at - 1, s]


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
