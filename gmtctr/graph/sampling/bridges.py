"""Finds the nodes of the strongest paths of two or three steps from a row's item to its user.

The two roots are sampled apart, so their samples often miss what joins them. A path is stronger
the fewer edges its first node has, and the more of those lead to the user's neighbours. Non-clicks
are on no path.
"""

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.graph.node_map import clear, node_map, number_of, put
from gmtctr.graph.sampling.plan import Roots, Samples, put_first
from gmtctr.graph.store.edges import NON_CLICK, Edges, Nodes, channels_of, link_at, visible_edges
from gmtctr.graph.store.graph import Graph

_ROOT_EDGES, _STEP_EDGES = 64, 32  # the latest that are read of each relation


def add_bridges(graph: Graph, roots: Roots, samples: Samples, paths: int) -> None:
    """Puts the nodes of so many paths first in the item's sample."""
    most = _ROOT_EDGES * int(np.diff(graph.edges.first_channel).max())
    found = np.full((len(roots.node), paths, 2), -1, np.int32)
    work = node_map(most), np.zeros(most, np.int32), np.zeros(most, np.int32), np.zeros(paths)
    _find(graph.nodes, graph.edges, graph.history.label_time, roots, *work, found)
    new = found.reshape(len(found), -1)
    new[np.tril(new[:, :, None] == new[:, None], -1).any(axis=2)] = -1
    put_first(samples, np.arange(len(new)), new, np.broadcast_to([1, 2] * paths, new.shape))


@accessor
def _neighbours(
    nodes: Nodes, edges: Edges, label_time: np.ndarray, node: int, horizon: int, is_root: bool,
    out: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Lists a node's latest neighbours in `out`. Returns their number, and that of its edges."""
    count = degree = 0
    for channel in channels_of(nodes, edges, node):
        start, end = visible_edges(nodes, edges, node, channel, horizon, is_root)
        degree += end - start
        for back in range(min(end - start, _ROOT_EDGES if is_root else _STEP_EDGES)):
            if link_at(edges, label_time, end - 1 - back, horizon) != NON_CLICK:
                out[count] = edges.neighbour[end - 1 - back]
                count += 1
    return count, degree


@kernel
def _find(
    nodes: Nodes, edges: Edges, label_time: np.ndarray, roots: Roots,
    of_user: np.ndarray, near: np.ndarray, far: np.ndarray, best: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """`out` is (rows, paths, 2): a neighbour of the item, and one of the user or else -1."""
    for row, horizon in enumerate(roots.horizon):
        user, item = roots.node[row, 0], roots.node[row, 1]
        clear(of_user)
        for node in near[: _neighbours(nodes, edges, label_time, user, horizon, True, near)[0]]:
            put(of_user, node, 1)
        best[:] = 0
        for node in near[: _neighbours(nodes, edges, label_time, item, horizon, True, near)[0]]:
            count, degree = _neighbours(nodes, edges, label_time, node, horizon, False, far)
            hits, second = 4 * number_of(of_user, node), -1  # a path of two steps counts for more
            for other in far[:count]:
                if other != item and other != user and number_of(of_user, other):
                    hits, second = hits + 1, other if second < 0 else second
            strength, weakest = hits / np.sqrt(1 + degree), np.argmin(best)
            if node != user and node != item and strength > best[weakest]:
                best[weakest], out[row, weakest, 0], out[row, weakest, 1] = strength, node, second
