"""Reads the vectors of nodes from the latest snapshot that a row may see.

A root's vector is brought up to date: its edges that are newer than the snapshot draw it towards
their other ends. So a user or an item that the snapshot lacks is placed by its visible edges.
"""

import math

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.graph.store.edges import NON_CLICK, Edges, Nodes, channels_of, link_at, visible_edges
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.spectra import Spectra

_EDGES = 64  # the latest that are read of each of a root's relations


def snapshots_at(spectra: Spectra, horizon: np.ndarray) -> np.ndarray:
    """The latest snapshot that is wholly before each horizon, or -1."""
    return spectra.horizon.searchsorted(horizon, side="right") - 1


def vectors_of(graph: Graph, node: np.ndarray, horizon: np.ndarray) -> np.ndarray:
    """(rows, n, views, rank) for the (rows, n) nodes, of which each row's first two are roots."""
    assert graph.spectra
    out = np.zeros((*node.shape, *graph.spectra.vector.shape[1:]), np.float32)
    snapshot, label_time = snapshots_at(graph.spectra, horizon), graph.history.label_time
    node = node.astype(np.int64)
    _read(graph.nodes, graph.edges, label_time, graph.spectra, snapshot, node, horizon, out)
    return out


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each vector along the last axis, with a length of 1; or zeros."""
    squares = np.einsum("...c,...c->...", vectors, vectors)
    return vectors / np.sqrt(np.maximum(squares, np.float32(1e-30)))[..., None]


@accessor
def _line_of(nodes: Nodes, spectra: Spectra, snapshot: int, node: int) -> int:
    kind = nodes.type[node]
    stored = spectra.first[kind] + node - nodes.first[kind]
    return spectra.line[snapshot, stored] if stored < spectra.first[kind + 1] else 0


@accessor
def _add(spectra: Spectra, line: int, view: int, share: float, out: np.ndarray) -> None:
    scale = np.float32(math.ldexp(float(share), spectra.power[line, view]))
    for c in range(np.uint64(out.shape[1])):
        out[view, c] += scale * np.float32(spectra.vector[line, view, c])


@accessor
def _place_root(
    nodes: Nodes, edges: Edges, label_time: np.ndarray, spectra: Spectra,
    snapshot: int, node: int, horizon: int, out: np.ndarray,
) -> None:  # fmt: skip
    """A mean over its edges: an old one adds the root's vector, and a new one its far end's."""
    root_line = _line_of(nodes, spectra, snapshot, node)
    for view in range(len(out)):
        old, new = 1, 0
        for channel in channels_of(nodes, edges, node):
            if spectra.first_view[channel] > view:
                continue
            start, end = visible_edges(nodes, edges, node, channel, horizon, True)
            for at in range(max(start, end - _EDGES), end):
                if link_at(edges, label_time, at, horizon) == NON_CLICK:
                    continue
                if root_line and edges.time[at] < spectra.horizon[snapshot]:
                    old += 1
                    continue
                line = _line_of(nodes, spectra, snapshot, edges.neighbour[at])
                if line:
                    new += 1
                    _add(spectra, line, view, 1.0, out)
        _add(spectra, root_line, view, old, out)
        for c in range(out.shape[1]):
            out[view, c] /= old + new


@kernel
def _read(
    nodes: Nodes, edges: Edges, label_time: np.ndarray, spectra: Spectra,
    snapshots: np.ndarray, members: np.ndarray, horizons: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    for row, snapshot in enumerate(snapshots):
        for slot, node in enumerate(members[row]):
            vector, horizon = out[row, slot], horizons[row]
            if snapshot < 0 or node < 0:
                break
            if slot > 1:
                for view in range(len(vector)):
                    _add(spectra, _line_of(nodes, spectra, snapshot, node), view, 1.0, vector)
            elif row and node == members[row - 1, slot] and horizon == horizons[row - 1]:
                for view, c in np.ndindex(vector.shape):
                    vector[view, c] = out[row - 1, slot, view, c]
            else:
                _place_root(nodes, edges, label_time, spectra, snapshot, node, horizon, vector)
