"""Joins the user's sample and the item's into one neighbourhood, with its induced edges."""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.data.times import LATEST
from gmtctr.graph.node_map import clear, number_of, put
from gmtctr.graph.sampling.plan import Roots, Samples
from gmtctr.graph.store.edges import (
    NO_LINK,
    OTHER,
    SELF,
    Edges,
    Nodes,
    channels_of,
    latest_edge,
    link_at,
    prefetch_edges,
    prefetch_node,
    visible_edges,
)
from gmtctr.graph.visibility import is_visible

NOT_DRAWN = -1
_SCAN = 256  # a longer list is searched for each node instead, so a hub costs no more


class Subgraphs(NamedTuple):
    """For each row: the user, the item, then the nodes drawn; beyond `size`, padding."""

    size: np.ndarray  # (rows,)
    node: np.ndarray  # (rows, n)
    side: np.ndarray  # (rows, n): 0 for the user's, 1 for the item's
    hop: np.ndarray  # (rows, n, 2) from each root, or NOT_DRAWN
    link: np.ndarray  # (rows, n, n): the latest log edge's kind, else the first relation's
    root_edge: np.ndarray  # (rows, n): the latest log edge to a root, or -1


def empty_subgraphs(rows: int, n: int) -> Subgraphs:
    return Subgraphs(
        size=np.zeros(rows, np.int64),
        node=np.full((rows, n), -1, np.int32),
        side=np.zeros((rows, n), np.int8),
        hop=np.full((rows, n, 2), NOT_DRAWN, np.int16),
        link=np.zeros((rows, n, n), np.uint8),
        root_edge=np.full((rows, n), -1, np.int64),
    )


@accessor
def _connect(edges: Edges, out: Subgraphs, row: int, i: int, j: int, at: int, link: int) -> None:
    """Log edges come oldest first, and replace any link; of other relations the first one stays."""
    old = out.link[row, i, j]
    if old == NO_LINK or link < max(old, OTHER):
        out.link[row, i, j] = out.link[row, j, i] = link
    if edges.row[at] >= 0:  # then i is a user and j an item
        if i == 0:
            out.root_edge[row, j] = at
        if j == 1:
            out.root_edge[row, i] = at


@accessor
def _induce(
    nodes: Nodes,
    edges: Edges,
    label_time: np.ndarray,
    places: np.ndarray,
    out: Subgraphs,
    row: int,
    horizon: int,
) -> None:
    count = out.size[row]
    for i in range(count):
        prefetch_node(nodes, edges, out.node[row, i])
    for i in range(count):
        for channel in channels_of(nodes, edges, out.node[row, i]):
            if edges.forward[channel]:
                prefetch_edges(edges, out.node[row, i], channel, True)
    for i in range(count):
        node = out.node[row, i]
        for channel in channels_of(nodes, edges, node):
            if not edges.forward[channel]:
                continue
            timed = edges.timed[channel]
            if not (timed or i < 2 or is_visible(nodes.birth[node], horizon)):
                continue
            start, end = visible_edges(nodes, edges, node, channel, horizon, True)
            searched = count
            if end - start <= _SCAN:
                searched = 0 if timed else 2
                for at in range(start, end):
                    place = number_of(places, edges.neighbour[np.uint64(at)])
                    if place:
                        link = link_at(edges, label_time, at, horizon)
                        _connect(edges, out, row, i, place - 1, at, link)
            for j in range(searched):
                if nodes.type[out.node[row, j]] == edges.target[channel]:
                    limit = LATEST + 1 if j < 2 and not timed else horizon  # roots count as born
                    at = latest_edge(edges, node, channel, out.node[row, j], limit)
                    if at >= 0:
                        link = link_at(edges, label_time, at, horizon)
                        _connect(edges, out, row, i, j, at, link)
    for i in range(count):
        out.link[row, i, i] = SELF


@accessor
def _choose_sides(out: Subgraphs, row: int) -> None:
    """A node that both roots drew joins the side to which it has more edges."""
    hop = out.hop[row]
    out.side[row, 1] = 1
    for i in range(2, out.size[row]):
        lead = 1 if hop[i, 0] == NOT_DRAWN else 0  # of the item's side
        if hop[i, 0] != NOT_DRAWN and hop[i, 1] != NOT_DRAWN:
            for j in range(out.size[row]):
                if out.link[row, i, j]:
                    lead += j == 1 or (j > 1 and hop[j, 0] == NOT_DRAWN)
                    lead -= j == 0 or (j > 1 and hop[j, 1] == NOT_DRAWN)
        out.side[row, i] = lead > 0


@kernel
def join(
    nodes: Nodes,
    edges: Edges,
    label_time: np.ndarray,
    roots: Roots,
    samples: Samples,
    places: np.ndarray,
    out: Subgraphs,
) -> None:
    """`places` is a node map, for each node's place in its neighbourhood, counted from 1."""
    for row in range(len(roots.node)):
        count = 2
        clear(places)
        for side in range(2):
            out.node[row, side] = roots.node[row, side]
            put(places, roots.node[row, side], side + 1)
        for side in range(2):
            for k in range(samples.size[row, side]):
                node = samples.node[row, side, k]
                if not number_of(places, node):
                    out.node[row, count] = node
                    count += 1
                    put(places, node, count)
                out.hop[row, number_of(places, node) - 1, side] = samples.hop[row, side, k]
        out.size[row] = count
        _induce(nodes, edges, label_time, places, out, row, roots.horizon[row])
        _choose_sides(out, row)
