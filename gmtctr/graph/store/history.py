"""Each node's impressions in order of time, with running sums: the source of all counters.

A user's or an item's are its own. Those of a group, such as a tag, are its members', from
the time when each was known to be one. Feature blocks read labels, outcomes and their sums only
through the accessors here, which hide each label until its time.

Where the log has label times, an impression's signals are *blank*, like those of a row with no
click and no outcomes, until they *arrive*. Each node then has a second list, of arrivals in order
of label time. A sum adds only what has arrived, so no later label reaches it even by rounding.
An arrival points to its entry, and only the last of each block has its own time and running sum.
"""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor, kernel, view_accessor
from gmtctr.data.arrays import FieldArrays
from gmtctr.graph.visibility import is_visible, visible_end
from gmtctr.prefetch import prefetch, prefetch_span

PRIOR = 2.0  # average impressions added to each mean, so that a few rows do not swing it
SUM_SHIFT = 3  # a stored history keeps one running sum in 2**SUM_SHIFT, to save disk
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
    time: np.ndarray  # per entry, as are the next three
    other: np.ndarray  # the item of a user's impression, the user of an item's; groups have none
    row: np.ndarray  # int32
    signal: np.ndarray  # (entries, signals)
    total: np.ndarray  # (blocks, signals): the node's sum up to and with a block's last entry
    categories: np.ndarray  # per log row, as are the next two: see `Context`
    numbers: np.ndarray
    row_signal: np.ndarray  # (log rows, signals)
    group_start: np.ndarray  # per node, into the next three
    group: np.ndarray  # the groups that a user or an item belongs to
    grouping: np.ndarray  # the relation through which it does
    group_since: np.ndarray  # and when that became known
    scale: np.ndarray  # a short gap between a user's rows, and the span of training; or zeros
    log_time: np.ndarray  # the times of all impressions, in order
    log_size: np.ndarray  # one number: how much of `log_time` is in use
    # The remaining arrays are empty in a log with no label times. In a log that has them, `total`
    # sums only the final labels, only for users, and serves only to skip runs of non-clicks.
    blank: np.ndarray  # per signal
    label_time: np.ndarray  # per log row; LATEST if its signals stay blank
    wait: np.ndarray  # per entry: from its time to its label time, rounded to float32
    arrival_start: np.ndarray  # per node
    arrival_entry: np.ndarray  # int32, per arrival: its entry's offset from the node's `start`
    arrival_time: np.ndarray  # per block of arrivals: the label time of its last one
    arrival_total: np.ndarray  # (blocks, signals): as `total`, of signal minus blank
    to_end: int = 1  # as in `Edges`, for `start`, `group_start` and `arrival_start`
    # Entries form blocks of 2**sum_shift, wherever the nodes' lists begin, and so do arrivals.
    sum_shift: int = 0  # with 0, `arrival_entry` is never read, and may be empty


class Seen(NamedTuple):
    """What a horizon shows of one node: the entries `start:end`, and likewise its arrivals."""

    start: int
    end: int
    arrival_start: int
    arrival_end: int
    horizon: int


def no_label_times() -> dict[str, np.ndarray]:
    """The arrays that a log with no label times leaves empty. Their types spare a compilation."""
    floats, whole = np.zeros(0, np.float32), np.zeros(0, np.int64)
    times = dict.fromkeys(("label_time", "arrival_start", "arrival_time"), whole)
    entries, sums = np.zeros(0, np.int32), np.zeros((0, 0))
    arrays: dict[str, np.ndarray] = {"arrival_entry": entries, "arrival_total": sums}
    return times | arrays | {"blank": floats, "wait": floats}


@accessor
def has_label_times(history: History) -> bool:
    return len(history.blank) > 0


@accessor
def visible_history(history: History, node: int, horizon: int) -> tuple[int, int]:
    start, end = history.start[node], history.start[node + history.to_end]
    return start, visible_end(history.time, start, end, horizon)


@accessor
def _all_arrivals(history: History, node: int) -> tuple[int, int]:
    if not has_label_times(history):
        return 0, 0
    return history.arrival_start[node], history.arrival_start[node + history.to_end]


@accessor
def _arrived_blocks_end(history: History, first: int, last: int, horizon: int) -> int:
    """Where the wholly visible blocks end, among the arrivals `first:last`."""
    shift = history.sum_shift
    blocks = visible_end(history.arrival_time, first >> shift, last >> shift, horizon)
    return max(first, blocks << shift)


@accessor
def _with_rest_of_block(history: History, seen: Seen, last: int) -> Seen:
    """`seen`, with the visible arrivals before `last` in the block that follows its own."""
    end = seen.arrival_end
    # The block's last arrival is pending, or is not among these.
    limit = min(last, end | ((1 << history.sum_shift) - 1))
    while end < limit:  # no bisection, whose reads would each wait for the one before
        at = seen.start + history.arrival_entry[np.uint64(end)]
        if _is_entry_pending(history, np.uint64(at), seen.horizon):  # type: ignore[arg-type]
            break
        prefetch(history.signal, at)
        end += 1
    return Seen(seen.start, seen.end, seen.arrival_start, end, seen.horizon)


@accessor
def begin_seen(history: History, node: int, horizon: int) -> Seen:
    """The first half of `seen_at`. It asks for the memory that `finish_seen` reads.

    A loop over many nodes is faster if it does other work between the two halves.
    """
    if not has_label_times(history):
        start, end = visible_history(history, node, horizon)
        return Seen(start, end, 0, 0, horizon)
    first, last = _all_arrivals(history, node)
    arrived = _arrived_blocks_end(history, first, last, horizon)
    prefetch(history.arrival_entry, arrived)
    prefetch(history.arrival_total, (arrived >> history.sum_shift) - 1)
    start, end = visible_history(history, node, horizon)
    if history.sum_shift:  # the latest arrivals are mostly those of the latest entries
        prefetch(history.wait, end - 1)
        prefetch(history.wait, end - 8)
        prefetch(history.signal, end - 1)
        prefetch(history.signal, end - 5)
    return Seen(start, end, first, arrived, horizon)


@accessor
def finish_seen(history: History, node: int, begun: Seen) -> Seen:
    return _with_rest_of_block(history, begun, _all_arrivals(history, node)[1])


@accessor
def seen_at(history: History, node: int, horizon: int) -> Seen:
    return finish_seen(history, node, begin_seen(history, node, horizon))


@accessor
def prefetch_start(history: History, node: int) -> None:
    """Ask for where the node's lists are, which `prefetch_times` reads."""
    prefetch(history.start, node)
    if has_label_times(history):
        prefetch(history.arrival_start, node)


@accessor
def prefetch_times(history: History, node: int) -> None:
    """Ask for the times that `seen_at` searches."""
    prefetch_span(history.time, history.start[node], history.start[node + history.to_end])
    if has_label_times(history):
        first, last = _all_arrivals(history, node)
        prefetch_span(history.arrival_time, first >> history.sum_shift, last >> history.sum_shift)


@accessor
def is_named(history: History, other: int) -> bool:
    """Whether the other end of an impression is one user or item. The anonymous have no history."""
    return history.start[other + history.to_end] > history.start[other]


@accessor
def groups_of(history: History, node: int) -> tuple[int, int]:
    return history.group_start[node], history.group_start[node + history.to_end]


@kernel
def sum_up(first: np.ndarray, entries: np.ndarray, values: np.ndarray, total: np.ndarray) -> None:
    """Give these entries, in order, running sums of `values`. Each one's list begins at `first`."""
    for k, at in enumerate(entries):
        for s in range(total.shape[1]):
            total[at, s] = values[k, s] + (total[at - 1, s] if at > first[k] else 0.0)


@kernel
def sum_up_all(start: np.ndarray, signal: np.ndarray, total: np.ndarray) -> None:
    """Give every entry of a stored history its running sum, as if `sum_shift` were 0."""
    for node in range(len(start) - 1):
        for at in range(start[node], start[node + 1]):
            for s in range(total.shape[1]):
                total[at, s] = signal[at, s] + (total[at - 1, s] if at > start[node] else 0.0)


@kernel
def list_arrivals(history: History, row: np.ndarray, time: np.ndarray, total: np.ndarray) -> None:
    """Give every arrival of a stored history its log row, its time and its running sum."""
    for node in range(len(history.start) - 1):
        first = history.arrival_start[node]
        for at in range(first, history.arrival_start[node + 1]):
            entry = history.start[node] + history.arrival_entry[at]
            row[at], time[at] = history.row[entry], history.label_time[history.row[entry]]
            for s in range(total.shape[1]):
                total[at, s] = _gain(history, entry, s) + (total[at - 1, s] if at > first else 0.0)


@accessor
def _gain(history: History, at: int, s: int) -> float:
    """What the arrival of an entry adds to the sum of signal `s`."""
    return np.float64(history.signal[np.uint64(at), np.uint64(s)]) - history.blank[np.uint64(s)]


@accessor
def is_pending(label_time: np.ndarray, row: int, horizon: int) -> bool:
    """Whether the signals of a log row are still blank, given `History.label_time`."""
    return len(label_time) > 0 and not is_visible(label_time[row], horizon)


@view_accessor
def signals_of_row(history: History, row: int, horizon: int) -> np.ndarray:
    """The signals of a log row. Signal 0 is the label, and the others are the outcomes."""
    pending = is_pending(history.label_time, row, horizon)
    return history.blank if pending else history.row_signal[row]


@accessor
def _is_entry_pending(history: History, at: int, horizon: int) -> bool:
    if not has_label_times(history):
        return False
    # Rounding keeps the order of two spans unless it makes them equal. Only then is the exact
    # time needed, which lies far away in memory.
    wait, age = history.wait[at], np.float32(horizon - history.time[at])
    return is_pending(history.label_time, history.row[at], horizon) if wait == age else wait > age


@view_accessor
def signals_at(history: History, at: int, horizon: int) -> np.ndarray:
    """The signals of an entry."""
    return history.blank if _is_entry_pending(history, at, horizon) else history.signal[at]


@accessor
def is_click(history: History, at: int, horizon: int) -> bool:
    return signals_at(history, at, horizon)[0] > 0


@accessor
def prefetch_signals(history: History, start: int, end: int) -> None:
    """Ask for what `signals_at` reads of the entries `start:end`."""
    prefetch_span(history.signal, start, end)
    if has_label_times(history):
        prefetch_span(history.wait, start, end)
        prefetch_span(history.time, start, end)


@accessor
def prefetch_row(history: History, row: int) -> None:
    """Ask for what `signals_of_row` reads."""
    prefetch(history.row_signal, row)
    if has_label_times(history):
        prefetch(history.label_time, row)


@accessor
def _prefetch_sum_before(history: History, start: int, end: int) -> None:
    blocks = end >> history.sum_shift
    prefetch(history.total, blocks - 1)
    if history.sum_shift:
        prefetch(history.signal, max(blocks << history.sum_shift, start))


@accessor
def prefetch_sum(history: History, seen: Seen) -> None:
    """Ask for what `sum_of` reads."""
    if has_label_times(history):
        prefetch(history.arrival_total, (seen.arrival_end >> history.sum_shift) - 1)
        prefetch(history.arrival_entry, seen.arrival_end - 1)
    else:
        _prefetch_sum_before(history, seen.start, seen.end)
        if history.sum_shift:
            prefetch(history.signal, seen.end - 1)


@accessor
def prefetch_last(history: History, seen: Seen, counts: tuple[int, ...]) -> None:
    """Ask for what sums over the latest impressions read, for these ascending counts."""
    if has_label_times(history):
        prefetch_signals(history, max(seen.start, seen.end - counts[-1]), seen.end)
    else:
        for count in counts:
            _prefetch_sum_before(history, seen.start, max(seen.start, seen.end - count))


@accessor
def count_of(seen: Seen) -> int:
    return seen.end - seen.start


@accessor
def _sum_before(history: History, start: int, end: int, s: int) -> float:
    """The running sum of signal `s` over the entries `start:end`, with which a list begins.

    It counts final signals, arrived or not. It adds them in the order in which `total` was summed,
    so the result is the same to the bit for every `sum_shift`.
    """
    blocks = end >> history.sum_shift
    first, total = blocks << history.sum_shift, 0.0
    if first > start:
        total = history.total[np.uint64(blocks - 1), np.uint64(s)]
    for at in range(max(first, start), end):
        total += history.signal[np.uint64(at), np.uint64(s)]
    return total


@accessor
def _sum_of_gains(history: History, seen: Seen, s: int) -> float:
    """As `_sum_before`, over the arrivals that are seen."""
    blocks = seen.arrival_end >> history.sum_shift
    first, total = blocks << history.sum_shift, 0.0
    if first > seen.arrival_start:
        total = history.arrival_total[np.uint64(blocks - 1), np.uint64(s)]
    for at in range(max(first, seen.arrival_start), seen.arrival_end):
        total += _gain(history, seen.start + history.arrival_entry[np.uint64(at)], s)
    return total


@accessor
def sum_of(history: History, seen: Seen, s: int) -> float:
    """The sum of signal `s` over all the impressions that are seen."""
    if not has_label_times(history):
        return _sum_before(history, seen.start, seen.end, s)
    return count_of(seen) * np.float64(history.blank[s]) + _sum_of_gains(history, seen, s)


@accessor
def sum_without_last(history: History, seen: Seen, count: int, s: int) -> float:
    """`sum_of`, less the latest `count` impressions. Only for a log with no label times."""
    return _sum_before(history, seen.start, seen.end - count, s)


@accessor
def count_since(history: History, seen: Seen, since: int) -> int:
    """The number of the impressions seen that were shown at `since` or later."""
    return seen.end - visible_end(history.time, seen.start, seen.end, since)


@accessor
def sum_since(history: History, seen: Seen, since: int, s: int) -> float:
    """How much the sum of signal `s` has grown from `since` to the horizon.

    An impression adds a blank when it is shown, and the rest when its label arrives. So a click
    that arrived in the span counts even if its impression was shown before.
    """
    end = visible_end(history.time, seen.start, seen.end, since)
    arrived = _arrived_blocks_end(history, seen.arrival_start, seen.arrival_end, since)
    begun = Seen(seen.start, end, seen.arrival_start, arrived, since)
    before = _with_rest_of_block(history, begun, seen.arrival_end)
    return sum_of(history, seen, s) - sum_of(history, before, s)


@accessor
def log_count_since(history: History, horizon: int, since: int) -> int:
    """The number of all the log's visible impressions that were shown at `since` or later."""
    end = visible_end(history.log_time, 0, history.log_size[0], horizon)
    return end - visible_end(history.log_time, 0, end, since)


@accessor
def end_of_news(history: History, horizon: int, pause: int) -> int:
    """The horizon; or just after the last impression before it, if none came for a `pause`."""
    end = visible_end(history.log_time, 0, history.log_size[0], horizon)
    last = history.log_time[end - 1] + 1 if end else horizon
    return last if horizon - last > pause else horizon


@accessor
def mean_of(history: History, seen: Seen, s: int) -> float:
    return sum_of(history, seen, s) / (count_of(seen) + PRIOR)


@accessor
def surprise_of(history: History, seen: Seen, row: int, s: int) -> float:
    """How far a log row among those that are seen lies above the mean of the others."""
    signal = signals_of_row(history, row, seen.horizon)[s]
    return signal - (sum_of(history, seen, s) - signal) / (count_of(seen) - 1 + PRIOR)


@accessor
def non_clicks_before(history: History, start: int, end: int) -> int:
    """Count some of a user's non-clicks that end at `end`, without reading them all.

    That is at least half of those that will never be clicks, or else the one that is pending.
    """
    miss, count = np.float64(history.signal[end - 1, 0]), 1
    if miss > 0:
        return 1
    # A click would raise the sum by 1 or more.
    whole = _sum_before(history, start, end, 0)
    while 2 * count <= end - start and (
        whole - _sum_before(history, start, end - 2 * count, 0) < 2 * count * miss + 0.5
    ):
        count *= 2
    return count


@accessor
def scaled_count(count: float) -> float:
    return np.log(1.0 + count) / 2  # quicker than log1p, and as exact in float32


@accessor
def scaled_age(history: History, age: int) -> float:
    """On a log scale: 0 for just now, 1 for as long as training lasted."""
    if history.scale[0] == 0:
        return 0.0
    short, span = history.scale[0], history.scale[1]
    return min(np.log(1 + age / short) / np.log(1 + span / short), 1.2)
