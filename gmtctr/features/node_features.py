"""What a node of a neighbourhood is told beside its own fields."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.data.fields import NUMERIC_BOUND, UNKNOWN
from gmtctr.features.counters import PRIOR, WINDOW, prefetch_tally, scaled_count, tally, tally_names
from gmtctr.graph.node_map import clear, node_map, number_of, put
from gmtctr.graph.prefetch import prefetch, prefetch_span
from gmtctr.graph.sampling.neighbourhood import NOT_DRAWN, Subgraphs
from gmtctr.graph.sampling.plan import Roots
from gmtctr.graph.store.edges import (
    CLICK,
    LINKS,
    OTHER,
    Edges,
    Nodes,
    channels_of,
    prefetch_edges,
    prefetch_node,
    visible_edges,
)
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.history import (
    Context,
    History,
    is_named,
    prefetch_times,
    scaled_age,
    sum_of_last,
    visible_history,
)

NodeFeature = Literal["sides", "roles", "counters", "edges", "grades", "context", "paths"]
NODE_FEATURES: tuple[NodeFeature, ...] = get_args(NodeFeature)
_COMMON = 6  # of a context field, the most frequent values are told apart on an edge
_GRADED, _GRADES = 2, 8  # the first outcomes of an edge are spread over so many steps


class NodeFeatures:
    """Not for several threads at once: it keeps working memory.

    sides: the user's side, the item's side, and is a root.
    roles: the hop from each root, and the kind of edge to each.
    counters: the node's own counters as of the row, and its number of other edges.
    edges: the age, label and outcomes of its latest log edge to a root.
    grades: those outcomes again, in soft buckets, since "no watch time" is not just "little".
    context: that edge's context, and how it compares with the row's.
    paths: how a user agrees with the row's user on shared items; likewise for an item.
    """

    def __init__(self, graph: Graph, wanted: Sequence[NodeFeature]) -> None:
        self._graph, history = graph, graph.history
        signals = history.signal.shape[1]
        self._kinds = min(OTHER + len(graph.relations), LINKS) - CLICK
        widths = {
            "sides": 3,
            "roles": 2 * (2 + self._kinds),
            "counters": 1 + len(tally_names(signals)),
            "edges": 2 + 2 * signals,
            "grades": _GRADES * min(signals - 1, _GRADED),
            "context": (1 + _COMMON) * history.categories.shape[1] + 2 * history.numbers.shape[1],
            "paths": 2 + 3 * signals,
        }
        self._columns, self.width = np.full(len(NODE_FEATURES), -1), 0
        for number, name in enumerate(NODE_FEATURES):
            if name in wanted:
                self._columns[number], self.width = self.width, self.width + widths[name]
        self._entry = node_map(2 * WINDOW)

    def __call__(
        self, roots: Roots, found: Subgraphs, context: Context, place: np.ndarray
    ) -> np.ndarray:
        """(nodes, width). `place` gives the line of each node, taken row by row."""
        graph, out = self._graph, np.zeros((len(place), self.width), np.float32)
        if self.width:
            _describe(
                graph.nodes, graph.edges, graph.history, roots, found, context,
                self._columns, self._kinds, self._entry, place, out,
            )  # fmt: skip
        return out


@accessor
def _grades(history: History, logged: int, out: np.ndarray) -> None:
    for s in range(min(history.row_signal.shape[1] - 1, _GRADED)):
        share = min(max(history.row_signal[logged, 1 + s] / (2 * NUMERIC_BOUND) + 0.5, 0), 1)
        step = min(int(share * (_GRADES - 1)), _GRADES - 2)
        above = share * (_GRADES - 1) - step
        out[s * _GRADES + step], out[s * _GRADES + step + 1] = 2 - 2 * above, 2 * above


@accessor
def _context(history: History, context: Context, row: int, logged: int, out: np.ndarray) -> None:
    at = 0
    for c in range(context.categories.shape[1]):
        code = history.categories[logged, c]
        if code != UNKNOWN:
            out[at] = code == context.categories[row, c]
            if code <= _COMMON:
                out[at + code] = 1
        at += 1 + _COMMON
    for c in range(context.numbers.shape[1]):
        out[at] = history.numbers[logged, c]
        out[at + 1] = abs(history.numbers[logged, c] - context.numbers[row, c])
        at += 2


@accessor
def _roles(found: Subgraphs, row: int, i: int, kinds: int, out: np.ndarray) -> None:
    for root in range(2):
        hop, link, at = found.hop[row, i, root], found.link[row, i, root], root * (2 + kinds)
        out[at] = hop != NOT_DRAWN
        out[at + 1] = 1 / hop if hop > 0 else 0
        if link >= CLICK:
            out[at + 2 + link - CLICK] = 1


@accessor
def _other_edges(nodes: Nodes, edges: Edges, node: int, horizon: int, is_root: bool) -> int:
    """The number of a node's visible edges that are not from the log."""
    count = 0
    for channel in channels_of(nodes, edges, node):
        if edges.relation[channel]:
            start, end = visible_edges(nodes, edges, node, channel, horizon, is_root)
            count += end - start
    return count


@accessor
def _mean(history: History, start: int, end: int, s: int) -> float:
    return sum_of_last(history, start, end, end - start, s) / (end - start + PRIOR)


@accessor
def _surprise(history: History, start: int, end: int, logged: int, s: int) -> float:
    """How far a log row of a node lies above the mean of its other rows."""
    own = history.row_signal[logged, s]
    return own - (sum_of_last(history, start, end, end - start, s) - own) / (
        end - start - 1 + PRIOR
    )


@accessor
def _paths(
    history: History,
    entry: np.ndarray,
    own: tuple[int, int],
    root: tuple[int, int],
    logged: int,
    out: np.ndarray,
) -> None:
    """Two-step paths to the root of a node's own type, whose impressions `entry` points to."""
    signals, (start, end) = history.signal.shape[1], own
    shared = 0
    for at in range(max(start, end - WINDOW), end):
        back = number_of(entry, history.other[at])
        if back and is_named(history, history.other[at]):
            theirs = root[1] - back
            shared += 1
            for s in range(signals):
                a = history.signal[at, s] - _mean(history, start, end, s)
                b = history.signal[theirs, s] - _mean(history, root[0], root[1], s)
                out[2 + s] += a * b
                out[2 + signals + s] += history.signal[theirs, s] - history.signal[at, s]
    if shared:
        out[0] = scaled_count(shared)
        out[1] = (
            3 * shared / np.sqrt(min(end - start, WINDOW) * min(root[1] - root[0], WINDOW) + 9.0)
        )
        for s in range(signals):
            out[2 + s] *= 3 / (shared + 4 * PRIOR)
            out[2 + signals + s] /= shared + PRIOR
            if logged >= 0:  # its vote: agreement, times how it found the other root
                out[2 + 2 * signals + s] = out[2 + s] * _surprise(history, start, end, logged, s)


@accessor
def _point(history: History, entry: np.ndarray, span: tuple[int, int]) -> None:
    for at in range(max(span[0], span[1] - WINDOW), span[1]):
        put(entry, history.other[at], span[1] - at)  # counted back from the latest


@accessor
def _prefetch_nodes(
    nodes: Nodes, edges: Edges, history: History, found: Subgraphs, row: int, horizon: int
) -> None:
    """Each round needs what the one before has asked for."""
    for i in range(found.size[row]):
        prefetch(history.start, found.node[row, i])
        prefetch_node(nodes, edges, found.node[row, i])
        prefetch(edges.row, found.root_edge[row, i])
        prefetch(edges.time, found.root_edge[row, i])
    for i in range(found.size[row]):
        prefetch_times(history, found.node[row, i])
        for channel in channels_of(nodes, edges, found.node[row, i]):
            if edges.relation[channel]:
                prefetch_edges(edges, found.node[row, i], channel, False)
        edge = found.root_edge[row, i]
        if edge >= 0:
            prefetch(history.row_signal, edges.row[edge])
            prefetch(history.categories, edges.row[edge])
    for i in range(found.size[row]):
        start, end = visible_history(history, found.node[row, i], horizon)
        prefetch_tally(history, start, end)
        if nodes.type[found.node[row, i]] < 2:
            prefetch_span(history.other, max(start, end - WINDOW), end)


@kernel
def _describe(
    nodes: Nodes,
    edges: Edges,
    history: History,
    roots: Roots,
    found: Subgraphs,
    context: Context,
    columns: np.ndarray,
    kinds: int,
    entry: np.ndarray,
    place: np.ndarray,
    features: np.ndarray,
) -> None:
    signals, done = history.signal.shape[1], 0
    sides, roles, counters, edge, grades, edge_context, paths = columns  # starts, or -1
    for row in range(len(found.size)):
        now, horizon = roots.time[row], roots.horizon[row]
        _prefetch_nodes(nodes, edges, history, found, row, horizon)
        spans = (
            visible_history(history, roots.node[row, 0], horizon),
            visible_history(history, roots.node[row, 1], horizon),
        )
        if paths >= 0:
            clear(entry)
            for span in spans:
                _point(history, entry, span)
        for i in range(found.size[row]):
            node, out, at = found.node[row, i], features[place[done + i]], found.root_edge[row, i]
            start, end = visible_history(history, node, horizon)
            logged = edges.row[at] if at >= 0 else -1
            if sides >= 0:
                out[sides + found.side[row, i]], out[sides + 2] = 1, i < 2
            if roles >= 0:
                _roles(found, row, i, kinds, out[roles:])
            if counters >= 0:
                out[counters] = scaled_count(_other_edges(nodes, edges, node, horizon, i < 2))
                tally(history, start, end, now, out[counters + 1 :])
            if edge >= 0 and logged >= 0:
                out[edge], out[edge + 1] = 1, 2 - 2 * scaled_age(history, now - edges.time[at])
                for s in range(signals):
                    out[edge + 2 + s] = history.row_signal[logged, s]
                    out[edge + 2 + signals + s] = _surprise(history, start, end, logged, s)
            if grades >= 0 and logged >= 0:
                _grades(history, logged, out[grades:])
            if edge_context >= 0 and logged >= 0:
                _context(history, context, row, logged, out[edge_context:])
            if paths >= 0 and i >= 2 and nodes.type[node] < 2:
                _paths(history, entry, (start, end), spans[nodes.type[node]], logged, out[paths:])
        done += found.size[row]
