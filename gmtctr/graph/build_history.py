"""Files each impression under its user, its item and their groups."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from gmtctr.compiled import kernel
from gmtctr.data.dataset import TRAIN, Dataset
from gmtctr.data.times import EARLIEST
from gmtctr.graph.build_edges import EdgeList
from gmtctr.graph.edges import Nodes
from gmtctr.graph.history import Context, History

_OUTCOME_VALUES = 4  # of a categorical outcome, the most frequent values are counted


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
