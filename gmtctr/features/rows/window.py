"""Counts and means over parts of a node's latest impressions, which one loop reads together.

Each part is a *pool* of columns: a count, then one mean for each signal.
"""

from functools import partial

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.data.fields import UNKNOWN
from gmtctr.features.block import ROW_BLOCKS, WINDOW, Block, Source, Subjects, declare
from gmtctr.graph.store.history import (
    PRIOR,
    History,
    count_of,
    groups_of,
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
from gmtctr.prefetch import prefetch, prefetch_span

_DECAYS = (0.25, 0.5, 0.75)  # half-lives, as places on the scale of `scaled_age`
_PEERS = 50


@declare(ROW_BLOCKS)
def window(source: Source) -> Block:
    def pools(*names: str) -> list[str]:
        return [column for name in names for column in (f"{name}.count", *source.per_signal(name))]

    graph, (short, span) = source.graph, source.graph.history.scale
    rates = np.array([np.log(2) / (short * (span / short) ** p) if short else 0 for p in _DECAYS])
    groups = [f"{'own' if owner == source.side else 'same'}.{n}" for n, owner in graph.groupings]
    return Block(
        partial(_fill, rates, len(groups), np.zeros(len(graph.nodes.type), bool)),
        decay=pools(*(f"decay{k}" for k in range(len(_DECAYS)))),
        same=pools(*(f"same.{name}" for name in source.context("categorical"))),
        pair=pools("pair"),
        peers=pools("peers"),
        residual=pools("residual"),
        groups=pools(*groups),
    )


@accessor
def _add(values: np.ndarray, weight: float, line: np.ndarray, pool: int) -> None:
    """Add an impression, whose signals are `values`, to the pool that starts at column `pool`."""
    line[pool] += weight
    for s in range(len(values)):
        line[pool + 1 + s] += weight * values[s]


@accessor
def _add_peers(
    history: History, start: int, end: int, horizon: int, peers: np.ndarray, residual: np.ndarray
) -> None:
    """Sum how the other ends of a node's impressions fare elsewhere, and how it departs from that.

    A user who dislikes what others like is harsher than their own click rate says.
    """
    for at in range(max(start, end - _PEERS), end):
        peer = seen_at(history, history.other[at], horizon)
        if count_of(peer):
            own, others = signals_at(history, at, horizon), count_of(peer) - 1
            peers[0] += 1
            residual[0] += scaled_count(others)
            for s in range(history.signal.shape[1]):
                expected = (sum_of(history, peer, s) - own[s]) / (others + PRIOR)
                peers[1 + s] += expected
                residual[1 + s] += own[s] - expected


@accessor
def _prefetch_window(history: History, start: int, end: int, horizon: int) -> None:
    """Each round needs the memory that the one before has asked for."""
    first, first_peer = max(start, end - WINDOW), max(start, end - _PEERS)
    prefetch_signals(history, first, end)
    prefetch_span(history.row, first, end)
    for at in range(first_peer, end):
        prefetch_start(history, history.other[at])
    for at in range(first, end):
        prefetch(history.categories, history.row[at])
        prefetch(history.group_start, history.other[at])
    for at in range(first_peer, end):
        prefetch_times(history, history.other[at])
    for at in range(first, end):
        prefetch(history.group, history.group_start[history.other[at]])
    for at in range(first_peer, end):
        prefetch_sum(history, seen_at(history, history.other[at], horizon))


@kernel
def _fill(
    rates: np.ndarray, groupings: int, marks: np.ndarray, subjects: Subjects, out: np.ndarray,
    decay: int, same: int, pair: int, peers: int, residual: int, groups: int,
) -> None:  # fmt: skip
    history, roots, context = subjects.history, subjects.roots, subjects.context.categories
    signals, width = history.signal.shape[1], 1 + history.signal.shape[1]
    for k, row in enumerate(subjects.row):
        line, start, end = out[k], subjects.start[k], subjects.end[k]
        now, horizon = roots.time[row], roots.horizon[row]
        opposite = roots.node[row, 1 - subjects.slot[k]]
        _prefetch_window(history, start, end, horizon)
        marked = groups_of(history, opposite)
        for g in range(*marked):
            marks[history.group[g]] = is_visible(history.group_since[g], horizon)

        for at in range(max(start, end - WINDOW), end):
            other, values = history.other[at], signals_at(history, at, horizon)
            for d in range(len(rates)):
                faded = rates[d] * (now - history.time[at])
                if faded < 12:
                    _add(values, np.exp(np.float32(-faded)), line, decay + d * width)
            for c in range(context.shape[1]):
                if UNKNOWN != context[row, c] == history.categories[history.row[at], c]:
                    _add(values, 1.0, line, same + c * width)
            if other == opposite and is_named(history, other):
                _add(values, 1.0, line, pair)
            if marked[1] > marked[0]:
                for g in range(*groups_of(history, other)):
                    if marks[history.group[g]] and is_visible(history.group_since[g], horizon):
                        _add(values, 1.0, line, groups + history.grouping[g] * width)

        for g in range(*marked):
            marks[history.group[g]] = False
        for g in range(*groups_of(history, subjects.node[k])):
            if is_visible(history.group_since[g], horizon):
                group = seen_at(history, history.group[g], horizon)
                pool = groups + history.grouping[g] * width
                line[pool] += count_of(group)
                for s in range(signals):
                    line[pool + 1 + s] += sum_of(history, group, s)

        # Turn sums into means. The residual is a mean over the peers, in its first column too.
        _add_peers(history, start, end, horizon, line[peers:], line[residual:])
        line[residual] /= line[peers] + 1
        for s in range(signals):
            line[residual + 1 + s] /= line[peers] + PRIOR
        counted = (decay, len(rates)), (same, context.shape[1]), (pair, 1), (peers, 1)
        for first, pools in (*counted, (groups, groupings)):
            for pool in range(first, first + pools * width, width):
                for s in range(signals):
                    line[pool + 1 + s] /= line[pool] + PRIOR
                line[pool] = scaled_count(line[pool])
