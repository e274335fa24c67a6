"""The adjacency that samplers walk, and the accessors through which kernels read it.

A *channel* is a relation in one direction. Each node has one list of edges per channel of its
type, in order of time. An edge with no time of its own is filed under the birth of the node that
it leads to, and is hidden while the node that it leaves is unborn and not a root.
"""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor
from gmtctr.data.times import EARLIEST
from gmtctr.graph.store.history import is_pending
from gmtctr.graph.visibility import is_visible, visible_end
from gmtctr.prefetch import prefetch, prefetch_span

# What joins two nodes. Relations other than the log count up from OTHER, and share the last code.
NO_LINK, SELF, CLICK, NON_CLICK, OTHER = range(5)
LINKS = 16


def link_of(relation: int) -> int:
    """The code of a relation other than the log. Those relations are numbered from 1."""
    return min(OTHER + relation - 1, LINKS - 1)


class Nodes(NamedTuple):
    type: np.ndarray
    hash: np.ndarray
    birth: np.ndarray
    first: np.ndarray  # per type, its first node, which is NOBODY; then the number of nodes


class Edges(NamedTuple):
    first_channel: np.ndarray  # per type; then the number of channels
    target: np.ndarray  # per channel, the type that it leads to
    relation: np.ndarray  # per channel: 0 for the log, then the others in order
    timed: np.ndarray  # per channel
    forward: np.ndarray  # per channel: true for one of the two directions of a relation
    base: np.ndarray  # per channel; plus a node's number, its place in `start`
    start: np.ndarray  # per list
    neighbour: np.ndarray  # per edge, as are the rest
    time: np.ndarray
    link: np.ndarray  # the final one: a click that is still pending must be read as a non-click
    row: np.ndarray  # int32: the log row behind the edge, or -1
    by_neighbour: np.ndarray  # int32: each list's offsets from its start, by neighbour and time
    to_end: int = 1  # list k ends at `start[k + to_end]`: in a live graph, not where k + 1 starts
    weight: np.ndarray = np.zeros(0, np.float32)  # per edge; empty if no relation has weights


@accessor
def channels_of(nodes: Nodes, edges: Edges, node: int) -> range:
    kind = nodes.type[node]
    return range(edges.first_channel[kind], edges.first_channel[kind + 1])


@accessor
def _all_edges(edges: Edges, node: int, channel: int) -> tuple[int, int]:
    at = edges.base[channel] + node
    return edges.start[at], edges.start[at + edges.to_end]


@accessor
def prefetch_node(nodes: Nodes, edges: Edges, node: int) -> None:
    """Where its lists are, which `prefetch_edges` reads."""
    prefetch(nodes.birth, node)
    for channel in channels_of(nodes, edges, node):
        prefetch(edges.start, edges.base[channel] + node)


@accessor
def prefetch_edges(edges: Edges, node: int, channel: int, neighbours: bool) -> None:
    start, end = _all_edges(edges, node, channel)
    prefetch_span(edges.time, start, end)
    if neighbours:
        prefetch_span(edges.neighbour, start, end)


@accessor
def visible_edges(
    nodes: Nodes, edges: Edges, node: int, channel: int, horizon: int, is_root: bool
) -> tuple[int, int]:
    """The positions of a node's visible edges, oldest first."""
    start, end = _all_edges(edges, node, channel)
    if not (edges.timed[channel] or is_root or is_visible(nodes.birth[node], horizon)):
        return start, start
    return start, visible_end(edges.time, start, end, horizon)


@accessor
def link_at(edges: Edges, label_time: np.ndarray, at: int, horizon: int) -> int:
    """The kind of a visible edge, given `History.label_time`. A pending click is a non-click."""
    if edges.link[at] == CLICK and is_pending(label_time, edges.row[at], horizon):
        return NON_CLICK
    return edges.link[at]


@accessor
def mean_weight(edges: Edges, start: int, end: int) -> float:
    if not len(edges.weight) or end == start:
        return 1.0
    total = 0.0
    for at in range(start, end):
        total += edges.weight[at]
    return total / (end - start)


@accessor
def _pair_end(edges: Edges, first: int, high: int, other: int, horizon: int) -> int:
    """Where the visible edges to `other` end, in the part `first:high` of `by_neighbour`.

    `first` is the start of a list.
    """
    low, left = first, high - first
    while left > 0:  # as in `visible_end`; only an edge to `other`, which is rare, takes a branch
        at = np.uint64(first + edges.by_neighbour[np.uint64(low + left // 2)])
        is_before = edges.neighbour[at] < other
        if edges.neighbour[at] == other:
            is_before = is_visible(edges.time[at], horizon)
        low += (left + 1) // 2 * is_before
        left //= 2
    return low


@accessor
def latest_edge(edges: Edges, node: int, channel: int, other: int, horizon: int) -> int:
    """The position of the latest visible edge in a node's list that leads to `other`, or -1.

    Only for a forward channel: a live graph does not keep the others in order of neighbour.
    """
    first, last = _all_edges(edges, node, channel)
    end = _pair_end(edges, first, last, other, horizon)
    if end > first and edges.neighbour[first + edges.by_neighbour[end - 1]] == other:
        return first + edges.by_neighbour[end - 1]
    return -1


@accessor
def count_edges_to(edges: Edges, node: int, channel: int, other: int, horizon: int) -> int:
    """The number of a node's visible edges that lead to `other`. Only for a forward channel."""
    first, last = _all_edges(edges, node, channel)
    end = _pair_end(edges, first, last, other, horizon)
    return end - _pair_end(edges, first, end, other, EARLIEST)
