"""How many short paths lead from the user to the item, by the kinds of their edges.

Both roots walk outwards along their visible edges, and a path is a walk of each that ends at the
same node. The user walks once for a whole page. A path weighs less the more edges its nodes have,
so a rare tag says more than a common one. Each step reads a bounded number of the latest edges.
Each root also gets its number of edges to each node type, outside the log.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.features.block import NO_COLUMNS, ROW_BLOCKS, Block, Source, Subjects, declare
from gmtctr.features.path_kinds import (
    NON_CLICKS,
    SIDE,
    Step,
    path_kinds,
    reverse,
    side_steps,
    step_name,
)
from gmtctr.features.taste import Visits
from gmtctr.graph.store.edges import (
    NON_CLICK,
    Edges,
    Nodes,
    link_at,
    mean_weight,
    prefetch_edges,
    prefetch_node,
    visible_edges,
)

ROOT_EDGES = 128  # the latest edges that are read of a root
BREADTH = 32  # a walk goes on from so many of the nodes that it has reached
STEP_EDGES = 512  # and they share so many edges evenly
_GAIN = 2000  # brings a usual weight near 1


class _Walks(NamedTuple):
    """Walks 0 and 1 stay at the user and at the item. Each other adds a step to an earlier one."""

    parent: np.ndarray
    side: np.ndarray  # the root that it starts from
    follows: np.ndarray  # of its last step, as are the next three
    width: np.ndarray  # the number of its channels
    channels: np.ndarray  # (walks, most channels)
    back: np.ndarray  # likewise, in the opposite direction
    path: np.ndarray  # (walks, walks): the kind that a user's and an item's walk make up, or -1


class _Reached(NamedTuple):
    """Working memory, with an entry for each node that each walk has reached, numbered from 1."""

    latest: np.ndarray  # per node of the graph: its last entry, or 0. The kernel leaves it zero
    earlier: np.ndarray  # per entry, as are the next four: the entry before it of the same node
    node: np.ndarray
    walk: np.ndarray
    ways: np.ndarray  # in how many ways the walk got there
    weight: np.ndarray
    span: np.ndarray  # (walks, 2): the entries of each
    visible: np.ndarray  # (most channels, 2): the edges of the node in hand


@declare(ROW_BLOCKS)
def walks(source: Source) -> Block:
    graph = source.graph
    if source.side == 0 or len(source.dataset.settings.roots) < 2:
        return NO_COLUMNS
    kinds = path_kinds(source.dataset, graph)
    numbers: dict[tuple[int, tuple[Step, ...]], int] = {(0, ()): 0, (1, ()): 1}

    def number(side: int, steps: tuple[Step, ...]) -> int:
        if steps:
            number(side, steps[:-1])
        return numbers.setdefault((side, steps), len(numbers))

    meetings = []
    for kind in kinds:
        middle = min(len(kind) - 1, len(kind) // 2 + 1)
        backwards = tuple(reverse(graph, step) for step in kind[middle:][::-1])
        meetings.append([number(0, kind[:middle]), number(1, backwards)])
    degrees = {
        f"walks.{graph.types[side]}.{step_name(graph, step)}": number(side, (step,))
        for side in range(2)
        for step in side_steps(source.dataset, graph, side)
    }

    count, most = len(numbers), np.diff(graph.edges.first_channel).max()
    lists, path = np.zeros((2, count, most), np.int64), np.full((count, count), -1)
    parent, sides, follows, widths = np.zeros((4, count), np.int64)
    plan = _Walks(parent, sides, follows, widths, lists[0], lists[1], path)
    path[*np.transpose(meetings)] = range(len(kinds))
    for (side, steps), k in list(numbers.items())[2:]:
        last, width = steps[-1], len(steps[-1].channels)
        plan.parent[k], plan.side[k] = numbers[side, steps[:-1]], side
        plan.follows[k], plan.width[k] = last.follows, width
        lists[:, k, :width] = last.channels, reverse(graph, last).channels

    size = count * (STEP_EDGES + BREADTH * most)
    earlier, node, walk = np.zeros((3, size), np.int32)
    ways, weight = np.zeros((2, size))
    latest, spans = np.zeros(len(graph.nodes.type), np.int32), np.zeros((count + most, 2), np.int64)
    reached = _Reached(latest, earlier, node, walk, ways, weight, spans[:count], spans[count:])
    names = ["walks." + ">".join(step_name(graph, step) for step in kind) for kind in kinds]
    return Block(
        partial(_fill, graph.nodes, graph.edges, plan, reached, np.array([*degrees.values()], int)),
        first=[*(f"{name}.{part}" for name in names for part in ("count", "weight")), *degrees],
    )


def _fill(
    nodes: Nodes, edges: Edges, plan: _Walks, reached: _Reached, counted: np.ndarray,
    subjects: Subjects, out: np.ndarray, first: int,
) -> None:  # fmt: skip
    visits, label_time = Visits.of(subjects.roots), subjects.history.label_time
    sums = np.zeros((len(out), 2 * (plan.path.max() + 1) + len(counted)))
    _sum_paths(nodes, edges, label_time, plan, reached, counted, visits, subjects.node, sums)
    out[:, first : first + sums.shape[1]] = np.log1p(sums) / 2


@accessor
def _degree(
    nodes: Nodes, edges: Edges, channels: np.ndarray, node: int, horizon: int, is_root: bool,
    visible: np.ndarray,
) -> int:  # fmt: skip
    """The number of a node's visible edges in these channels. `visible` gets their positions."""
    degree = 0
    for c, channel in enumerate(channels):
        visible[c, 0], visible[c, 1] = visible_edges(nodes, edges, node, channel, horizon, is_root)
        degree += visible[c, 1] - visible[c, 0]
    return degree


@kernel
def _walk(
    nodes: Nodes, edges: Edges, label_time: np.ndarray, plan: _Walks, reached: _Reached,
    side: int, root: int, horizon: int, used: int,
) -> int:  # fmt: skip
    """Take every walk of one root. `used` is the number of entries so far, and is returned."""
    reached.node[used], reached.walk[used] = root, side
    reached.earlier[used], reached.ways[used], reached.weight[used] = reached.latest[root], 1, 1
    reached.span[side, 0], reached.span[side, 1] = used, used + 1
    used += 1
    for walk in range(2, len(plan.parent)):
        if plan.side[walk] != side:
            continue
        parent, follows, first = plan.parent[walk], plan.follows[walk], used
        channels, visible = plan.channels[walk, : plan.width[walk]], reached.visible
        low, is_root = reached.span[parent, 0], parent == side
        high = min(reached.span[parent, 1], low + BREADTH)
        share = ROOT_EDGES if is_root else STEP_EDGES // max(high - low, 1)
        for entry in range(low, high):
            prefetch_node(nodes, edges, reached.node[entry])
        for entry in range(low, high):
            prefetch_edges(edges, reached.node[entry], channels[0], True)
        for entry in range(low, high):
            degree = _degree(nodes, edges, channels, reached.node[entry], horizon, is_root, visible)
            read = min(degree, share)
            # A root's edges count by their square root, so that more of them say more, but slowly.
            weight = reached.weight[entry] / (np.sqrt(1 + read) if is_root else 1 + read)
            for c in range(len(channels)):
                start, end = visible[c, 0], visible[c, 1]
                if degree > share:
                    start = end - ((end - start) * share + degree - 1) // degree
                each = weight / mean_weight(edges, start, end)
                for back in range(end - start):
                    at = np.uint64(end - 1 - back)
                    if follows != SIDE:
                        link = link_at(edges, label_time, at, horizon)  # type: ignore[arg-type]
                        if (link == NON_CLICK) != (follows == NON_CLICKS):
                            continue
                    node = np.uint32(edges.neighbour[at])
                    if node == root:
                        continue
                    own = np.uint32(reached.latest[node])
                    if own < first:
                        reached.earlier[used], reached.latest[node] = own, used
                        reached.node[used], reached.walk[used] = node, walk
                        reached.ways[used] = reached.weight[used] = 0
                        own, used = np.uint32(used), used + 1
                    strength = edges.weight[at] if len(edges.weight) else 1.0
                    reached.ways[own] += reached.ways[entry] * strength
                    reached.weight[own] += each * strength
        reached.span[walk, 0], reached.span[walk, 1] = first, used
    return used


@accessor
def _forget(reached: _Reached, first: int, used: int) -> None:
    for entry in range(used - 1, first - 1, -1):
        reached.latest[np.uint32(reached.node[entry])] = reached.earlier[entry]


@accessor
def _meet(
    nodes: Nodes, edges: Edges, plan: _Walks, reached: _Reached,
    entry: int, horizon: int, sums: np.ndarray,
) -> None:  # fmt: skip
    """Add the paths that an `entry` of the item's makes with the user's at the same node."""
    node, walk, other = reached.node[entry], reached.walk[entry], reached.earlier[entry]
    weight = 0.0  # found only if there is a path
    while other > 0:
        kind = plan.path[reached.walk[other], walk]
        if kind >= 0:
            if not weight:
                back = plan.back[walk, : plan.width[walk]]
                degree = _degree(nodes, edges, back, node, horizon, False, reached.visible)
                weight = _GAIN * reached.weight[entry] / (1 + degree)
            sums[2 * kind] += reached.ways[entry] * reached.ways[other]
            sums[2 * kind + 1] += weight * reached.weight[other]
        other = reached.earlier[other]


@kernel
def _sum_paths(
    nodes: Nodes, edges: Edges, label_time: np.ndarray, plan: _Walks, reached: _Reached,
    counted: np.ndarray, visits: Visits, items: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    """A row gets the number and the weight of each kind's paths, then the `counted` first steps."""
    for v, horizon in enumerate(visits.horizon):
        first = _walk(nodes, edges, label_time, plan, reached, 0, visits.user[v], horizon, 1)
        for k in range(visits.bounds[v], visits.bounds[v + 1]):
            used = _walk(nodes, edges, label_time, plan, reached, 1, items[k], horizon, first)
            for entry in range(first + 1, used):
                _meet(nodes, edges, plan, reached, entry, horizon, sums[k])
            for j, walk in enumerate(counted):
                for entry in range(reached.span[walk, 0], reached.span[walk, 1]):
                    sums[k, j - len(counted)] += reached.ways[entry]
            _forget(reached, first, used)
        _forget(reached, 1, first)
