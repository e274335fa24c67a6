"""Samplers that follow uniformly chosen edges, up to the same total size as the budgets."""

from gmtctr.compiled import accessor, kernel
from gmtctr.graph.hashing import mix, uniform
from gmtctr.graph.sampling.frontier import TAKEN, begin, finish, reuse
from gmtctr.graph.sampling.plan import Plan, Roots, Samples, Scratch
from gmtctr.graph.store.edges import Edges, Nodes, channels_of, visible_edges

ANY = -1
_TRIES = 4  # per node wanted, since a step may land on one that is taken


@accessor
def _step(
    nodes: Nodes,
    edges: Edges,
    plan: Plan,
    node: int,
    is_root: bool,
    kind: int,
    horizon: int,
    chance: float,
) -> int:
    """The end of one of a node's visible edges to a type, or to ANY; -1 if it has none."""
    total = 0
    for counting in (True, False):
        choice = int(chance * total)
        for channel in channels_of(nodes, edges, node):
            if kind == ANY or edges.target[channel] == kind:
                start, end = visible_edges(nodes, edges, node, channel, horizon, is_root)
                read = min(end - start, plan.max_edges)
                if counting:
                    total += read
                elif choice < read:
                    return edges.neighbour[end - 1 - choice]
                choice -= read
    return -1


@accessor
def _take(
    scratch: Scratch, out: Samples, row: int, side: int, count: int, node: int, hop: int
) -> int:
    if node < 0 or scratch.mark[node] == TAKEN:
        return count
    scratch.mark[node] = TAKEN
    out.node[row, side, count], out.hop[row, side, count] = node, hop
    return count + 1


@accessor
def _fanout(neighbours: int, max_hops: int) -> int:
    """The fewest neighbours for each node that fill a sample in two hops, or in the only one."""
    fanout = 1
    while fanout + (fanout**2 if max_hops > 1 else 0) < neighbours:
        fanout += 1
    return fanout


@kernel
def sample_nodewise(
    nodes: Nodes, edges: Edges, plan: Plan, roots: Roots, scratch: Scratch, out: Samples
) -> None:
    """Draws the same number of neighbours for each node, breadth first."""
    for row in range(len(roots.node)):
        for side in range(2):
            if reuse(roots, out, row, side):
                continue
            begin(plan, roots, scratch, out, row, side)
            size = 1 + scratch.left.sum()
            at, count, fanout = 0, 1, _fanout(size - 1, plan.max_hops)
            while at < count < size and out.hop[row, side, at] < plan.max_hops:
                node, hop = out.node[row, side, at], out.hop[row, side, at]
                enough = min(count + fanout, size)
                for attempt in range(_TRIES * fanout):
                    chance = uniform(mix(roots.seed[row, side], at), attempt)
                    found = _step(
                        nodes, edges, plan, node, at == 0, ANY, roots.horizon[row], chance
                    )
                    count = _take(scratch, out, row, side, count, found, hop + 1)
                    if count == enough:
                        break
                at += 1
            finish(scratch, out, row, side, count)


@kernel
def sample_metapaths(
    nodes: Nodes, edges: Edges, plan: Plan, roots: Roots, scratch: Scratch, out: Samples
) -> None:
    """Walks from the root along each of its metapaths in turn."""
    paths, steps = plan.metapaths.shape
    for row in range(len(roots.node)):
        for side in range(2):
            if reuse(roots, out, row, side):
                continue
            begin(plan, roots, scratch, out, row, side)
            root, horizon, count = roots.node[row, side], roots.horizon[row], 1
            size = 1 + scratch.left.sum()
            for walk in range(_TRIES * size * paths):
                path, node = plan.metapaths[walk % paths], root
                if count == size:
                    break
                if path[0] != side:
                    continue
                for hop in range(1, min(steps, plan.max_hops + 1)):
                    if node >= 0 and path[hop] >= 0 and count < size:
                        chance = uniform(mix(roots.seed[row, side], walk), hop)
                        node = _step(
                            nodes, edges, plan, node, node == root, path[hop], horizon, chance
                        )
                        count = _take(scratch, out, row, side, count, node, hop)
            finish(scratch, out, row, side, count)
