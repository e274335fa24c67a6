"""Steps of a walk along the edges that a horizon shows."""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.graph.store.edges import NON_CLICK, Edges, Nodes, channels_of, link_at, visible_edges
from gmtctr.graph.store.graph import Graph

_SKIPS = 8  # a list may be read so many times further than its clicks, to pass non-clicks


class NodeScores(NamedTuple):
    """Distinct nodes, each with a number."""

    node: np.ndarray
    value: np.ndarray

    def take(self, at: np.ndarray) -> "NodeScores":
        return NodeScores(self.node[at], self.value[at])


NONE = NodeScores(np.zeros(0, np.int64), np.zeros(0))


class Walker:
    """Not for several threads at once: it keeps working memory, with a slot for each node.

    `clicks` and `others` say for each channel whether it holds clicks or some other relation.
    """

    def __init__(self, graph: Graph) -> None:
        edges, history = graph.edges, graph.history_channel
        self.clicks = np.isin(
            edges.relation, [0, 0 if history is None else edges.relation[history]]
        )
        self.others = ~self.clicks
        self._graph = graph
        self._parts: tuple[Nodes, Edges, np.ndarray] = graph.nodes, edges, graph.history.label_time
        self._sums, self._listed = np.zeros(len(graph.nodes.type)), np.zeros_like(graph.nodes.hash)

    def step(
        self, start: NodeScores, channels: np.ndarray, horizon: int, most: int, *,
        damping: float = 1.0, fade: float = 1.0, from_root: bool = False,
    ) -> NodeScores:  # fmt: skip
        """Each node hands its value on along its latest `most` edges in each of these channels.

        An edge gets the value over the node's degree to the power of `damping`. With `fade`, it
        gets only that share of what the edge after it got. Nodes come in the order of first visit.
        """
        nodes, edges, label_time = self._parts
        count = _spread(
            nodes, edges, label_time, start.node, start.value, channels, horizon, most, damping,
            fade, from_root, self._sums, self._listed,
        )  # fmt: skip
        reached = self._listed[:count].copy()
        values, self._sums[reached] = self._sums[reached], 0
        return NodeScores(reached, values)

    def gather(self, nodes: np.ndarray, ends: NodeScores, horizon: int, most: int) -> np.ndarray:
        """For each node as a root, the sum of the `ends` that its other relations lead to."""
        self._sums[ends.node], out = ends.value, np.zeros(len(nodes))
        _gather(*self._parts[:2], nodes, self.others, horizon, most, self._sums, out)
        self._sums[ends.node] = 0
        return out

    def degrees(self, nodes: np.ndarray, channels: np.ndarray, horizon: int) -> np.ndarray:
        """How many visible edges each node has in these channels, non-clicks included."""
        out = np.zeros(len(nodes))
        _degrees(*self._parts[:2], nodes, channels, horizon, out)
        return out

    def values_at(self, scores: NodeScores, nodes: np.ndarray) -> np.ndarray:
        """The score of each of these nodes, or 0."""
        self._sums[scores.node] = scores.value
        values, self._sums[scores.node] = self._sums[nodes], 0
        return values

    def best(self, scores: NodeScores, count: int) -> NodeScores:
        """The highest first. Ties go by the hash of the ID, so never by how nodes are numbered."""
        if len(scores.node) > count:
            scores = scores.take(scores.value >= np.partition(scores.value, -count)[-count])
        return scores.take(np.lexsort((self._graph.nodes.hash[scores.node], -scores.value))[:count])


@accessor
def _degree(
    nodes: Nodes, edges: Edges, node: int, channels: np.ndarray, horizon: int, is_root: bool
) -> int:
    degree = 0
    for channel in channels_of(nodes, edges, node):
        if channels[channel]:
            start, end = visible_edges(nodes, edges, node, channel, horizon, is_root)
            degree += end - start
    return degree


@kernel
def _degrees(
    nodes: Nodes, edges: Edges, members: np.ndarray, channels: np.ndarray, horizon: int,
    out: np.ndarray,
) -> None:  # fmt: skip
    for k, node in enumerate(members):
        out[k] = _degree(nodes, edges, node, channels, horizon, True)


@kernel
def _spread(
    nodes: Nodes, edges: Edges, label_time: np.ndarray, members: np.ndarray, values: np.ndarray,
    channels: np.ndarray, horizon: int, most: int, damping: float, fade: float, is_root: bool,
    sums: np.ndarray, listed: np.ndarray,
) -> int:  # fmt: skip
    """Returns how many nodes are `listed`."""
    count = 0
    for k, node in enumerate(members):
        degree = _degree(nodes, edges, node, channels, horizon, is_root)
        for channel in channels_of(nodes, edges, node):
            if not (channels[channel] and degree):
                continue
            start, end = visible_edges(nodes, edges, node, channel, horizon, is_root)
            # The edges that are read stand in for those that are not.
            share = values[k] / degree**damping * max((end - start) / most, 1.0) ** damping
            left = most
            for at in range(end - 1, max(start, end - _SKIPS * most) - 1, -1):
                if link_at(edges, label_time, at, horizon) == NON_CLICK:
                    continue
                far = np.uint32(edges.neighbour[at])
                listed[count] = far
                count += sums[far] == 0
                sums[far] += max(share * (edges.weight[at] if len(edges.weight) else 1.0), 1e-300)
                share, left = share * fade, left - 1
                if not left:
                    break
    return count


@kernel
def _gather(
    nodes: Nodes, edges: Edges, members: np.ndarray, channels: np.ndarray, horizon: int, most: int,
    values: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    for k, node in enumerate(members):
        for channel in channels_of(nodes, edges, node):
            if channels[channel]:
                start, end = visible_edges(nodes, edges, node, channel, horizon, True)
                for at in range(max(start, end - most), end):
                    out[k] += values[edges.neighbour[at]]
