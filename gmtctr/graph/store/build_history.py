"""Builds the history: each impression, listed under its user, its item and their groups."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.data.dataset import TRAIN, Dataset
from gmtctr.data.lookup import paired
from gmtctr.data.times import EARLIEST, LATEST
from gmtctr.graph.store.edges import Nodes
from gmtctr.graph.store.history import SUM_SHIFT, Context, History, no_label_times
from gmtctr.graph.store.signals import tie_breaks, waits
from gmtctr.io import chunks
from gmtctr.io.chunks import Arrays, Spool, Spools, chunks_of, each_chunk, joined, spans
from gmtctr.io.sorting import in_order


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


def ordered_impressions(dataset: Dataset, nodes: Nodes, signals: Arrays) -> Arrays:
    """The log's edges by time; then by hashes of their ends and content, never by file order."""
    log = dataset.log

    def pieces() -> Iterator[Arrays]:
        for span in spans(len(log)):
            row = span.start + np.flatnonzero(log.is_edge[span])
            user, item = log.user[row] + nodes.first[0], log.item[row] + nodes.first[1]
            yield {
                "row": row.astype(np.int32),
                "time": log.time[row],
                "user": user.astype(np.int32),
                "item": item.astype(np.int32),
                "label": log.label[row],
                "signal": signals["row_signal"][row],
                "user_hash": nodes.hash[user],
                "item_hash": nodes.hash[item],
                **tie_breaks(signals, log.context, row),
            }

    ties = ("user_hash", "item_hash", *tie_breaks(signals, log.context, slice(0)))
    return joined(
        {name: column for name, column in piece.items() if name not in ties}
        for piece in in_order(pieces(), "time", *ties)
    )


def build_history(
    dataset: Dataset,
    nodes: Nodes,
    signals: Arrays,
    blank: np.ndarray,
    impressions: Arrays,
    groupings: Sequence[Arrays],
    folder: Path | None = None,
) -> History:
    """Lists each node's impressions. A grouping has a `member`, its `group`, and `since`.

    Long arrays are written in `folder`, if there is one.
    """
    groups, label_time = _memberships(nodes, groupings), signals.get("label_time")
    direct = (_own_entries(impressions, nodes, kind) for kind in (0, 1))
    start, spools = np.zeros(len(nodes.type) + 1, np.int64), Spools(folder)
    running = _RunningSums()
    for entries in chain(direct, [_shared_entries(impressions, groups)]):
        for piece in in_order(entries, "node"):
            node = piece.pop("node")
            if label_time is None:
                piece["total"] = running.sums(node, piece["signal"])
            else:
                of_users = node < nodes.first[1]
                piece["total"] = running.sums(node[of_users], piece["signal"][of_users, :1])
                piece["wait"] = waits(label_time[piece["row"]], piece["time"])
            np.add.at(start[1:], node, 1)
            spools.append(piece)
    for span in spans(len(dataset.log)):
        spools.append(Context.of(dataset.log.context, span)._asdict())
    history = History(
        start=np.cumsum(start),
        scale=time_scale(dataset),
        log_time=impressions["time"],
        log_size=np.array([len(impressions["time"])]),
        to_end=1,
        sum_shift=SUM_SHIFT,
        **groups,
        **(no_label_times() | signals | spools.finish()),
    )
    return history if label_time is None else _with_arrivals(history._replace(blank=blank), folder)


def _arrivals_in_order(history: History) -> Iterator[Arrays]:
    """The "node", "time" and "entry" of each arrival. Ties keep the entries' order."""

    def pieces() -> Iterator[Arrays]:
        for span in spans(len(history.row)):
            time = history.label_time[history.row[span]]
            kept = np.flatnonzero(time < LATEST)
            node = np.searchsorted(history.start, span.start + kept, side="right") - 1
            yield {"node": node, "time": time[kept], "entry": span.start + kept}

    return in_order(pieces(), "node", "time")


def _with_arrivals(history: History, folder: Path | None) -> History:
    start, spools, running = np.zeros_like(history.start), Spools(folder), _RunningSums()
    for piece in _arrivals_in_order(history):
        node, entry = piece["node"], piece["entry"]
        time = np.ascontiguousarray(piece["time"][running.block_ends()])
        total = running.sums(node, history.signal[entry].astype(np.float64) - history.blank)
        offset = (entry - history.start[node]).astype(np.int32)
        spools.append({"arrival_entry": offset, "arrival_time": time, "arrival_total": total})
        np.add.at(start[1:], node, 1)
    arrivals = spools.finish()
    return history._replace(
        arrival_start=np.cumsum(start),
        arrival_entry=arrivals["arrival_entry"],
        arrival_time=arrivals["arrival_time"],
        arrival_total=arrivals["arrival_total"],
    )


class _RunningSums:
    """Sums up each node's values, which come piece by piece in order of node.

    The pieces, end to end, form blocks of 2**SUM_SHIFT. Only each block's last sum is returned.
    """

    def __init__(self) -> None:
        self._node, self._total, self._count = -1, np.zeros(0), 0

    def block_ends(self) -> slice:
        """The places in the next piece where a block ends."""
        return slice((-self._count - 1) % 2**SUM_SHIFT, None, 2**SUM_SHIFT)

    def sums(self, node: np.ndarray, values: np.ndarray) -> np.ndarray:
        total = np.array(values, np.float64, order="C")
        if len(node):
            if node[0] == self._node:
                total[0] += self._total
            _accumulate(node.astype(np.int32), total)
            self._node, self._total = node[-1], total[-1]
        ends, self._count = self.block_ends(), self._count + len(node)
        return np.ascontiguousarray(total[ends])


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


def _entries(rows: Arrays, at: np.ndarray, node: np.ndarray) -> Arrays:
    carried = {name: rows[name].take(at, axis=0) for name in ("time", "row", "signal")}
    return {"node": node, **carried}


def _own_entries(impressions: Arrays, nodes: Nodes, kind: int) -> Iterator[Arrays]:
    near, far = ("user", "item")[:: 1 - 2 * kind]
    for rows in chunks_of(impressions):
        named = np.flatnonzero(rows[near] != nodes.first[kind])
        yield _entries(rows, named, rows[near][named]) | {"other": rows[far][named]}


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
            pairs = np.sort(paired(groups["group"][member[known]], at[known]))
            pairs = pairs[np.diff(pairs, prepend=-1) > 0]
            yield _entries(rows, pairs & 2**32 - 1, (pairs >> 32).astype(np.int32))


@kernel
def _accumulate(node: np.ndarray, total: np.ndarray) -> None:
    # Each node's sum starts afresh, so other nodes' rows cannot affect it even through rounding.
    for at in range(1, len(node)):
        if node[at] == node[at - 1]:
            for s in range(total.shape[1]):
                total[at, s] += total[at - 1, s]
