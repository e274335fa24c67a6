"""Samplers that score the frontier and draw from it, type by type.

GHNSampling (Min et al., SIGIR 2022) favours nodes with many neighbours in the sample, and takes
all that a budget allows at once. HGSampling (Hu et al., WWW 2020) takes a few in each round.
Indices in the inner loops are made unsigned, which spares numba's check for negative ones.
"""

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.graph.hashing import mix, uniform
from gmtctr.graph.sampling.plan import Plan, Roots, Samples, Scratch
from gmtctr.graph.store.edges import (
    Edges,
    Nodes,
    channels_of,
    mean_weight,
    prefetch_edges,
    prefetch_node,
    visible_edges,
)
from gmtctr.prefetch import prefetch

TAKEN = -1  # in `mark`; a candidate has its place in `candidate` there, counted from 1
_HG_ROUNDS = 3  # over which HGSampling spreads a budget


@accessor
def _draw(
    nodes: Nodes,
    scratch: Scratch,
    candidates: int,
    kind: int,
    room: int,
    power: int,
    seed: int,
    taken: np.ndarray,
    keys: np.ndarray,
    count: int,
) -> int:
    """Append `room` candidates of a type, drawn in proportion to weight^power; return the count.

    Keeping the smallest of Exponential(1) / weight is drawing without replacement.
    """
    first = count
    for slot in range(1, candidates + 1):  # apart, since a loop with no branch waits for no read
        scratch.chance[slot] = uniform(seed, nodes.hash[np.uint32(scratch.candidate[slot])])
    for slot in range(1, candidates + 1):
        node = scratch.candidate[slot]
        if power == 2 and (nodes.type[node] != kind or scratch.mark[node] == TAKEN):
            continue
        weight = scratch.weight[slot] if power == 1 else scratch.weight[slot] ** 2
        chance = scratch.chance[slot]
        if count - first == room and 1 - chance >= keys[count - 1] * weight:
            continue  # -log(x) is at least 1 - x, which settles most candidates without a log
        key = -np.log(chance) / weight
        if count - first < room:
            count += 1
        elif key >= keys[count - 1]:
            continue
        at = count - 1
        while at > first and keys[at - 1] > key:
            keys[at], taken[at] = keys[at - 1], taken[at - 1]
            at -= 1
        keys[at], taken[at] = key, node
    scratch.left[kind] -= count - first
    for at in range(first, count):
        scratch.mark[taken[at]] = TAKEN
    return count


@accessor
def _forget(scratch: Scratch, candidates: int) -> None:
    for slot in range(1, candidates + 1):
        node = np.uint32(scratch.candidate[slot])
        scratch.mark[node] = min(scratch.mark[node], 0)  # TAKEN stays


@accessor
def reuse(roots: Roots, out: Samples, row: int, side: int) -> bool:
    """Copy the sample of the row above if it must be the same, as a user's is within a page."""
    if not (
        row
        and roots.seed[row, side] == roots.seed[row - 1, side]
        and roots.node[row, side] == roots.node[row - 1, side]
        and roots.horizon[row] == roots.horizon[row - 1]
    ):
        return False
    out.size[row, side] = out.size[row - 1, side]
    for at in range(out.size[row, side]):
        out.node[row, side, at] = out.node[row - 1, side, at]
        out.hop[row, side, at] = out.hop[row - 1, side, at]
    return True


@accessor
def begin(plan: Plan, roots: Roots, scratch: Scratch, out: Samples, row: int, side: int) -> None:
    out.node[row, side, 0], out.hop[row, side, 0] = roots.node[row, side], 0
    scratch.mark[roots.node[row, side]] = TAKEN
    for kind in range(len(scratch.left)):
        scratch.left[kind] = plan.budget[side, kind]


@accessor
def finish(scratch: Scratch, out: Samples, row: int, side: int, count: int) -> None:
    out.size[row, side] = count
    for at in range(count):
        scratch.mark[out.node[row, side, at]] = 0


@accessor
def _expand(
    nodes: Nodes,
    edges: Edges,
    plan: Plan,
    scratch: Scratch,
    taken: np.ndarray,
    at: int,
    kind: int,
    horizon: int,
    candidates: int,
    power: int,
) -> int:
    """Add the vote of `taken[at]` to its neighbours of a type; return the number of candidates."""
    for channel in channels_of(nodes, edges, taken[at]):
        if edges.target[channel] != kind:
            continue
        start, end = visible_edges(nodes, edges, taken[at], channel, horizon, at == 0)
        for edge in range(end - min(end - start, plan.max_edges), end):
            prefetch(scratch.mark, edges.neighbour[np.uint64(edge)])
            prefetch(nodes.hash, edges.neighbour[np.uint64(edge)])
        usual = mean_weight(edges, end - min(end - start, plan.max_edges), end)
        for rank in range(min(end - start, plan.max_edges)):
            node = np.uint32(edges.neighbour[np.uint64(end - 1 - rank)])
            vote = plan.recency[np.uint64(min(rank, len(plan.recency) - 1))]
            vote = vote if power == 1 else 1 / (end - start)
            if len(edges.weight):
                vote *= edges.weight[np.uint64(end - 1 - rank)] / usual
            slot = scratch.mark[node]
            if slot == 0:
                candidates += 1
                new = np.uint64(candidates)
                scratch.mark[node], scratch.candidate[new] = candidates, node
                scratch.reached_from[new], scratch.weight[new] = at, vote
            elif slot != TAKEN and (power == 2 or scratch.reached_from[slot] != at):
                scratch.reached_from[slot] = at  # GHNSampling counts distinct nodes, not edges
                scratch.weight[slot] += vote
    return candidates


@accessor
def _prefetch_lists(
    nodes: Nodes, edges: Edges, scratch: Scratch, taken: np.ndarray, newest: range
) -> None:
    for at in newest:
        prefetch_node(nodes, edges, taken[at])
    for at in newest:
        for channel in channels_of(nodes, edges, taken[at]):
            if scratch.left[edges.target[channel]]:
                prefetch_edges(edges, taken[at], channel, True)


@kernel
def sample_frontier(
    nodes: Nodes,
    edges: Edges,
    plan: Plan,
    roots: Roots,
    scratch: Scratch,
    out: Samples,
    keys: np.ndarray,
    greedy: bool,
) -> None:
    """GHNSampling if `greedy`, else HGSampling. `keys` has a slot for each node of a sample."""
    for row in range(len(roots.node)):
        for side in range(2):
            if reuse(roots, out, row, side):
                continue
            begin(plan, roots, scratch, out, row, side)
            taken, horizon = out.node[row, side], roots.horizon[row]
            expanded, count, candidates, hop = 0, 1, 0, 0
            while hop < plan.max_hops:
                hop += 1
                newest, seed = range(expanded, count), mix(roots.seed[row, side], hop)
                expanded = count
                _prefetch_lists(nodes, edges, scratch, taken, newest)
                for kind in range(len(scratch.left)):
                    room, power = scratch.left[kind], 1 if greedy else 2
                    if room == 0:
                        continue
                    for at in newest:
                        candidates = _expand(
                            nodes, edges, plan, scratch, taken, at, kind, horizon, candidates, power
                        )
                    if not greedy and hop < plan.max_hops:  # the last round takes what is left
                        room = min(room, -(-plan.budget[side, kind] // _HG_ROUNDS))
                    count = _draw(
                        nodes, scratch, candidates, kind, room, power, seed, taken, keys, count
                    )
                    if greedy:  # the type is now full or exhausted, so no candidate can return
                        _forget(scratch, candidates)
                        candidates = 0
                for at in range(expanded, count):
                    out.hop[row, side, at] = hop
                if count == expanded:
                    break
            _forget(scratch, candidates)
            finish(scratch, out, row, side, count)
