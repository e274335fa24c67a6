"""Builds the history: each impression, listed under its user, its item and their groups."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.data.dataset import TRAIN, Dataset, Log
from gmtctr.data.times import EARLIEST
from gmtctr.graph.hashing import hash_rows
from gmtctr.graph.store.edges import Nodes
from gmtctr.graph.store.history import Context, History
from gmtctr.io import chunks
from gmtctr.io.chunks import (
    Arrays,
    Spool,
    Spools,
    chunks_of,
    each_chunk,
    joined,
    running_sums,
    spans,
)
from gmtctr.io.sorting import in_order

_OUTCOME_VALUES = 4  # of a categorical outcome, the most frequent values are counted


def raw_signals(dataset: Dataset, log: Log, rows: slice) -> np.ndarray:
    """The label and the outcomes of some rows."""
    columns = [log.label[rows], *log.outcomes.numbers[rows].T]
    for codes, field in zip(log.outcomes.categories[rows].T, dataset.outcomes.fields, strict=False):
        columns += [codes == code for code in range(1, min(field.size - 1, _OUTCOME_VALUES + 1))]
    return np.column_stack(columns).astype(np.float64)


def signal_scale(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the spread of each signal on the training rows."""
    log = dataset.log
    count = sum(each_chunk(lambda part: np.count_nonzero(part == TRAIN), log.part))

    def training() -> Iterator[np.ndarray]:
        for span in spans(len(log)):
            if (train := log.part[span] == TRAIN).any():
                yield raw_signals(dataset, log, span)[train]

    def mean(pieces: Iterator[np.ndarray]) -> np.ndarray:
        return deque(running_sums(pieces), 1)[0][-1] / count

    centre = mean(training())
    return centre, np.maximum(np.sqrt(mean((piece - centre) ** 2 for piece in training())), 0.05)


def row_signals(dataset: Dataset) -> np.ndarray:
    """The label and the outcomes of each row, standardised on the training rows."""
    centre, spread = signal_scale(dataset)
    pieces = (raw_signals(dataset, dataset.log, span) for span in spans(len(dataset.log)))
    return joined(((piece - centre) / spread).astype(np.float32) for piece in pieces)


def time_scale(dataset: Dataset) -> np.ndarray:
    if not dataset.settings.timed:
        return np.zeros(2)
    log, gaps = dataset.log, Spool()
    train = log.part == TRAIN
    pieces = each_chunk(lambda u, t, at: {"user": u[at], "time": t[at]}, log.user, log.time, train)
    user, time = log.user[:0], log.time[:0]
    for piece in in_order(pieces, "user"):
        user, time = np.r_[user[-1:], piece["user"]], np.r_[time[-1:], piece["time"]]
        gap = np.diff(time)
        gaps.append(gap[(np.diff(user) == 0) & (gap > 0)])
    last = log.time.max(where=train, initial=EARLIEST)
    span = max(float(last - log.time[train.argmax()]), 2.0)
    short = np.quantile(gaps.finish(), 0.05, overwrite_input=True) if len(gaps) else span / 1000
    return np.array([min(short, span / 2), span])


def ordered_impressions(dataset: Dataset, nodes: Nodes, signals: np.ndarray) -> Arrays:
    """The log's edges by time; then by hashes of their ends and content, never by file order."""
    log = dataset.log

    def pieces() -> Iterator[Arrays]:
        for span in spans(len(log)):
            row = span.start + np.flatnonzero(log.is_edge[span])
            user, item = log.user[row] + nodes.first[0], log.item[row] + nodes.first[1]
            content = np.column_stack([signals[row].view(np.int32), log.context.categories[row]])
            yield {
                "row": row,
                "time": log.time[row],
                "user": user.astype(np.int32),
                "item": item.astype(np.int32),
                "label": log.label[row],
                "signal": signals[row],
                "user_hash": nodes.hash[user],
                "item_hash": nodes.hash[item],
                "content": hash_rows(content),
            }

    ties = ("user_hash", "item_hash", "content")
    return joined(
        {name: column for name, column in piece.items() if name not in ties}
        for piece in in_order(pieces(), "time", *ties)
    )


def build_history(
    dataset: Dataset,
    nodes: Nodes,
    signals: np.ndarray,
    impressions: Arrays,
    groupings: Sequence[Arrays],
    folder: Path | None = None,
) -> History:
    """Each of the `groupings` has a `member`, which is a user or an item, its `group`, and `since`.

    Long arrays are written in `folder`, if there is one.
    """
    groups = _memberships(nodes, groupings)
    own = (_own_entries(impressions, nodes, kind) for kind in (0, 1))
    start, spools = np.zeros(len(nodes.type) + 1, np.int64), Spools(folder)
    last_node, last_total = -1, np.zeros(0)
    for entries in chain(own, [_shared_entries(impressions, groups)]):
        for piece in in_order(entries, "node"):
            node, total = piece.pop("node"), piece["signal"].astype(np.float64)
            if len(node):
                if node[0] == last_node:
                    total[0] += last_total
                _accumulate(node, total)
                last_node, last_total = node[-1], total[-1]
            np.add.at(start[1:], node, 1)
            spools.append(piece | {"total": total})
    for span in spans(len(dataset.log)):
        spools.append(Context.of(dataset.log.context, span)._asdict())
    return History(
        start=np.cumsum(start),
        row_signal=signals,
        scale=time_scale(dataset),
        to_end=1,
        **groups,
        **spools.finish(),
    )


def _memberships(nodes: Nodes, groupings: Sequence[Arrays]) -> Arrays:
    def pieces() -> Iterator[Arrays]:
        none = np.zeros(0, np.int32)
        nobody: Arrays = {"member": none, "group": none, "since": none.astype(np.int64)}
        for number, grouping in enumerate(groupings or [nobody]):
            for piece in chunks_of(grouping):
                numbers = np.full(len(piece["group"]), number, np.int32)
                yield piece | {"grouping": numbers, "hash": nodes.hash[piece["group"]]}

    found = joined(in_order(pieces(), "member", "grouping", "hash"))
    every = np.arange(len(nodes.type) + 1, dtype=np.int32)
    return {
        "group_start": np.searchsorted(found["member"], every),
        "group": found["group"],
        "grouping": found["grouping"],
        "group_since": found["since"],
    }


def _entries(rows: Arrays, at: np.ndarray, node: np.ndarray, other: str) -> Arrays:
    carried = {name: rows[name].take(at, axis=0) for name in ("time", "row", "signal")}
    return {"node": node, "other": rows[other][at], **carried}


def _own_entries(impressions: Arrays, nodes: Nodes, kind: int) -> Iterator[Arrays]:
    near, far = ("user", "item")[:: 1 - 2 * kind]
    for rows in chunks_of(impressions):
        named = np.flatnonzero(rows[near] != nodes.first[kind])
        yield _entries(rows, named, rows[near][named], far)


def _shared_entries(impressions: Arrays, groups: Arrays) -> Iterator[Arrays]:
    """Each impression once for each group that its user or its item had joined by then."""
    start = groups["group_start"]
    for rows in chunks_of(impressions):
        ends = np.column_stack([rows["user"], rows["item"]])
        first = start[ends]
        count = start[ends + 1] - first
        before = np.cumsum(count.sum(axis=1))
        cuts = np.searchsorted(before, np.arange(chunks.CHUNK, count.sum(), chunks.CHUNK), "right")
        for low, high in pairwise([0, *cuts, len(ends)]):
            sizes = count[low:high].ravel()
            at = np.repeat(np.arange(2 * low, 2 * high) // 2, sizes)
            member = np.repeat(first[low:high].ravel() - (np.cumsum(sizes) - sizes), sizes)
            member += np.arange(len(at))
            known = groups["group_since"][member] <= rows["time"][at]
            pairs = np.sort(groups["group"][member[known]].astype(np.int64) << 32 | at[known])
            pairs = pairs[np.diff(pairs, prepend=-1) > 0]
            yield _entries(rows, pairs & 2**32 - 1, (pairs >> 32).astype(np.int32), "user")


@kernel
def _accumulate(node: np.ndarray, total: np.ndarray) -> None:
    # Each node's sum starts afresh, so other nodes' rows cannot affect it even through rounding.
    for at in range(1, len(node)):
        if node[at] == node[at - 1]:
            for s in range(total.shape[1]):
                total[at, s] += total[at - 1, s]
