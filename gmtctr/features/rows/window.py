"""Counts and means over parts of a node's latest impressions.

Each part is a *pool* of columns: a count, then one mean for each signal. The impressions are read
once for a run of twins, such as the user of a page. What depends on the rest of a row is then
taken from working memory.
"""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.data.fields import UNKNOWN
from gmtctr.features.block import (
    ROW_BLOCKS,
    WINDOW,
    Block,
    Source,
    Subjects,
    ahead,
    copy_columns,
    declare,
    seen_of,
)
from gmtctr.graph.store.history import (
    PRIOR,
    History,
    Seen,
    begin_seen,
    count_of,
    finish_seen,
    groups_of,
    has_label_times,
    is_named,
    prefetch_signals,
    prefetch_start,
    prefetch_sum,
    prefetch_times,
    scaled_count,
    seen_at,
    signals_at,
    sum_of,
)
from gmtctr.graph.visibility import is_visible
from gmtctr.nn.kernels import strips
from gmtctr.nn.kernels.arrays import STRIP
from gmtctr.nn.kernels.strips import full, get, put
from gmtctr.prefetch import prefetch, prefetch_span

DECAYS = (0.25, 0.5, 0.75)  # half-lives, as places on the scale of `scaled_age`
_PEERS = 50
_FADED = 12  # an impression that would weigh exp(-12) or less is left out


class _Work(NamedTuple):
    """Working memory. Most arrays have a column for each impression, padded to whole strips."""

    values: np.ndarray  # (1 + signals, ...): 1, then the signals; zeros in the padding
    ages: np.ndarray  # (1, ...), as is the next
    weights: np.ndarray
    codes: np.ndarray  # (categorical context, ...)
    peers: np.ndarray  # (_PEERS, 4): what is seen of the other ends, without the horizon
    place: np.ndarray  # per node: a group's place in `_Groups`, or 0. The kernel leaves it zero


class _Groups(NamedTuple):
    """The groups that the opposite roots of a run's rows belong to, from place 1 on."""

    sums: np.ndarray  # (places, groupings, 1 + signals): over the impressions of their members
    reader: np.ndarray  # per place: the last subject that has looked at its sums


@declare(ROW_BLOCKS)
def window(source: Source) -> Block:
    def pools(*names: str) -> list[str]:
        return [column for name in names for column in (f"{name}.count", *source.per_signal(name))]

    graph, (short, span) = source.graph, source.graph.history.scale
    rates = np.array([np.log(2) / (short * (span / short) ** p) if short else 0 for p in DECAYS])
    groups = [f"{'own' if owner == source.side else 'same'}.{n}" for n, owner in graph.groupings]
    context, length = source.context("categorical"), WINDOW + STRIP
    work = _Work(
        values=np.zeros((1 + graph.history.signal.shape[1], length), np.float32),
        ages=np.zeros((1, length), np.float32),
        weights=np.zeros((1, length), np.float32),
        codes=np.zeros((len(context), length), np.int32),
        peers=np.zeros((_PEERS, 4), np.int64),
        place=np.zeros(len(graph.nodes.type), np.int32),
    )

    def fill(subjects: Subjects, out: np.ndarray, **first: int) -> None:
        history, opposite = subjects.history, subjects.roots.node[:, 1 - source.side]
        ends = history.group_start[opposite + history.to_end]
        places = 1 + (ends - history.group_start[opposite]).sum()
        sums = np.empty((places, len(groups), len(work.values)), np.float32)
        _fill(rates, work, _Groups(sums, np.empty(places, np.int64)), subjects, out, **first)

    return Block(
        fill,
        decay=pools(*(f"decay{k}" for k in range(len(DECAYS)))),
        same=pools(*(f"same.{name}" for name in context)),
        pair=pools("pair"),
        peers=pools("peers"),
        residual=pools("residual"),
        groups=pools(*groups),
    )


@accessor
def _prefetch_entries(history: History, seen: Seen) -> None:
    first = max(seen.start, seen.end - WINDOW)
    prefetch_signals(history, first, seen.end)
    prefetch_span(history.row, first, seen.end)
    prefetch_span(history.other, first, seen.end)
    prefetch_span(history.time, first, seen.end)


@kernel
def _read(history: History, seen: Seen, now: int, work: _Work) -> None:
    """Copy the window to `work`. Each loop asks for memory that a later one needs."""
    first, first_peer = max(seen.start, seen.end - WINDOW), max(seen.start, seen.end - _PEERS)
    size, origin = np.uint64(seen.end - first), np.uint64(first)
    for at in range(first_peer, seen.end):
        prefetch_start(history, history.other[at])
    for j in range(size):
        prefetch(history.categories, history.row[origin + j])
        work.values[0, j], work.ages[0, j] = 1, now - history.time[origin + j]
    for at in range(first_peer, seen.end):
        prefetch_times(history, history.other[at])
    for s in range(np.uint64(history.signal.shape[1])):
        for j in range(size):
            signals = signals_at(history, origin + j, seen.horizon)  # type: ignore[arg-type]
            work.values[s + np.uint64(1), j] = signals[s]
    for s in range(len(work.values)):
        put(work.values, s, seen.end - first, full(0))
    put(work.ages, 0, seen.end - first, full(0))
    for c in range(np.uint64(len(work.codes))):
        for j in range(size):
            work.codes[c, j] = history.categories[np.uint64(history.row[origin + j]), c]
    for j in range(seen.end - first_peer):
        peer, kept = begin_seen(history, history.other[first_peer + j], seen.horizon), work.peers[j]
        kept[0], kept[1], kept[2], kept[3], _ = peer
        prefetch_sum(history, peer)
    for j in range(seen.end - first_peer if has_label_times(history) else 0):
        kept = work.peers[j]
        begun = Seen(kept[0], kept[1], kept[2], kept[3], seen.horizon)
        kept[3] = finish_seen(history, history.other[first_peer + j], begun).arrival_end


@accessor
def _to_means(line: np.ndarray, pool: int, width: int) -> None:
    """Turn the sums of the pool that starts at column `pool` into its final columns."""
    if line[pool]:
        for s in range(1, width):
            line[pool + s] /= line[pool] + PRIOR
        line[pool] = scaled_count(line[pool])


@accessor
def _fill_pool(work: _Work, size: int, line: np.ndarray, pool: int) -> None:
    """Fill a pool in which each impression counts as much as `work.weights` says."""
    for s in range(len(work.values)):
        sums = full(0)
        for j in range(0, size, STRIP):
            sums = sums + get(work.weights, 0, j) * get(work.values, s, j)
        line[pool + s] = strips.total(sums)
    _to_means(line, pool, len(work.values))


@accessor
def _weigh_by_age(work: _Work, size: int, rate: float) -> None:
    for j in range(0, size, STRIP):
        power = get(work.ages, 0, j) * full(-rate)
        counts = strips.maximum(power + full(_FADED), full(0))
        put(work.weights, 0, j, strips.where(counts, strips.exp(power), full(0)))


@accessor
def _weigh_by_equality(work: _Work, values: np.ndarray, wanted: int) -> None:
    for j in range(np.uint64(len(values))):
        work.weights[0, j] = values[j] == wanted


@kernel
def _fill_peers(
    history: History, seen: Seen, work: _Work, line: np.ndarray, peers: int, residual: int
) -> None:
    """How the other ends of a node's impressions fare elsewhere, and how it departs from that.

    A user who dislikes what others like is harsher than their own click rate says.
    """
    size, window = min(count_of(seen), _PEERS), min(count_of(seen), WINDOW)
    count = scaled = 0.0
    for kept in work.peers[:size]:
        if kept[1] > kept[0]:
            count, scaled = count + 1, scaled + scaled_count(kept[1] - kept[0] - 1)
    line[peers], line[residual] = scaled_count(count), scaled / (count + 1)
    for s in range(history.signal.shape[1]):
        expected_sum = own_sum = 0.0
        for j, kept in enumerate(work.peers[:size]):
            peer = Seen(kept[0], kept[1], kept[2], kept[3], seen.horizon)
            if count_of(peer):
                signal = work.values[1 + s, window - size + j]
                expected_sum += (sum_of(history, peer, s) - signal) / (count_of(peer) - 1 + PRIOR)
                own_sum += signal
        line[peers + 1 + s] = expected_sum / (count + PRIOR)
        line[residual + 1 + s] = (own_sum - expected_sum) / (count + PRIOR)


@accessor
def _opposite(subjects: Subjects, k: int) -> int:
    return subjects.roots.node[subjects.row[k], 1 - subjects.slot[k]]


@kernel
def _sum_by_group(subjects: Subjects, first: int, last: int, work: _Work, found: _Groups) -> None:
    """Give a place to each group of the opposite roots of a run, and sum its members' entries."""
    history, seen, places = subjects.history, seen_of(subjects, first), 0
    for k in range(first, last):
        for g in range(*groups_of(history, _opposite(subjects, k))):
            if not work.place[history.group[g]]:
                places += 1
                work.place[history.group[g]], found.reader[places] = places, -1
                found.sums[places] = 0
    if not places:
        return
    others = history.other[max(seen.start, seen.end - WINDOW) : seen.end]
    for other in others:
        prefetch(history.group_start, other)
    for other in others:
        prefetch(history.group, history.group_start[np.uint64(other)])
    for j, other in enumerate(others):
        start, end = groups_of(history, other)
        for g in range(np.uint64(start), np.uint64(end)):
            place = np.uint64(work.place[np.uint64(history.group[g])])
            if place and is_visible(history.group_since[g], seen.horizon):
                grouping = np.uint64(history.grouping[g])
                for s in range(np.uint64(len(work.values))):
                    found.sums[place, grouping, s] += work.values[s, np.uint64(j)]


@kernel
def _fill_groups(subjects: Subjects, k: int, work: _Work, found: _Groups, out: np.ndarray) -> None:
    """Fill the pools of the groups that subject `k` belongs to, and of those of its opposite."""
    history, horizon = subjects.history, seen_of(subjects, k).horizon
    _, groupings, width = found.sums.shape
    start, end = groups_of(history, _opposite(subjects, k))
    for g in range(end - 1, start - 1, -1):  # of two memberships in one group, the last counts
        place = work.place[history.group[g]]
        if found.reader[place] != k and is_visible(history.group_since[g], horizon):
            for grouping in range(groupings):
                for s in range(width):
                    out[grouping * width + s] += found.sums[place, grouping, s]
        found.reader[place] = k
    for g in range(*groups_of(history, subjects.node[k])):
        if is_visible(history.group_since[g], horizon):
            group, pool = seen_at(history, history.group[g], horizon), history.grouping[g] * width
            out[pool] += count_of(group)
            for s in range(width - 1):
                out[pool + 1 + s] += sum_of(history, group, s)
    for grouping in range(groupings):
        _to_means(out, grouping * width, width)


@kernel
def _fill(
    rates: np.ndarray, work: _Work, found: _Groups, subjects: Subjects, out: np.ndarray,
    decay: int, same: int, pair: int, peers: int, residual: int, groups: int,
) -> None:  # fmt: skip
    history, context, width = subjects.history, subjects.context.categories, len(work.values)
    last = 0
    while last < len(out):
        first, last = last, last + 1
        while last < len(out) and subjects.twin[last] == last - 1:
            last += 1
        _prefetch_entries(history, seen_of(subjects, ahead(last, len(out), 0)))
        seen = seen_of(subjects, first)
        size = min(count_of(seen), WINDOW)
        _read(history, seen, subjects.roots.time[subjects.row[first]], work)
        for d, rate in enumerate(rates):
            _weigh_by_age(work, size, rate)
            _fill_pool(work, size, out[first], decay + d * width)
        _sum_by_group(subjects, first, last, work, found)
        _fill_peers(history, seen, work, out[first], peers, residual)

        for k in range(first, last):
            for pool, pools in ((decay, len(rates)), (peers, 1), (residual, 1)):
                copy_columns(out, first, k, pool, pools * width)
            for c, code in enumerate(context[subjects.row[k]]):
                if code != UNKNOWN:
                    _weigh_by_equality(work, work.codes[c, :size], code)
                    _fill_pool(work, size, out[k], same + c * width)
            opposite = _opposite(subjects, k)
            if is_named(history, opposite):
                _weigh_by_equality(work, history.other[seen.end - size : seen.end], opposite)
                _fill_pool(work, size, out[k], pair)
            _fill_groups(subjects, k, work, found, out[k, groups:])
        for k in range(first, last):
            for g in range(*groups_of(history, _opposite(subjects, k))):
                work.place[history.group[g]] = 0
