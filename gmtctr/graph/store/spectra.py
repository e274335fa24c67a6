"""Where each node lies in the whole graph: its entries in the graph's leading eigenvectors.

Nodes that many short paths join get similar vectors, however few neighbours they share. Vectors are
computed from a *snapshot*, which is the graph as one horizon shows it. There are two *views* of a
snapshot: its clicks, and its clicks with every other relation. Like a model's weights, snapshots
are made in training, and a live graph keeps them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # which imports `sparse` on its first use

from gmtctr.data.dataset import TRAIN, Dataset
from gmtctr.graph.store.edges import CLICK, NON_CLICK, Edges, Nodes
from gmtctr.io.chunks import Arrays, Spools, spans
from gmtctr.quota import one_blas_thread

VIEWS = ("clicks", "graph")
_SPANS = 5  # into which snapshots divide the training rows of a timed log
_MOST_EDGES = 2_000_000  # the latest that are read of each relation
_DENSE = 200  # nodes; a view with no more is solved exactly
_TOLERANCE = 0.03  # of the iterative solver; more exact vectors predict no better


class Spectra(NamedTuple):
    """A graph that has only clicks has only the first view."""

    horizon: np.ndarray  # per snapshot, ascending: a row may read it from this horizon on
    value: np.ndarray  # (snapshots, views, rank): eigenvalues, as shares of the largest
    first: np.ndarray  # `Nodes.first` in training. A live graph has more nodes of each type
    line: np.ndarray  # (snapshots, nodes), into `vector`; 0, which is all zeros, if it has no edge
    vector: np.ndarray  # (lines, views, rank) int8
    power: np.ndarray  # (lines, views) int8: each vector is multiplied by 2 to this power
    first_view: np.ndarray  # per channel: the first view that has its edges


def snapshot_times(dataset: Dataset) -> list[int]:
    """For a timed log: evenly spaced among the training rows, and then where those end."""
    times = dataset.log.time[dataset.log.part == TRAIN]
    first = 0 if dataset.settings.history else 1  # the first row sees no other click
    return sorted({*times[np.arange(first, _SPANS) * len(times) // _SPANS], dataset.cutoff})


def build_spectra(
    nodes: Nodes, edges: Edges, label_time: np.ndarray, of_clicks: Sequence[int],
    horizons: Sequence[int], rank: int,
) -> Spectra:  # fmt: skip
    """For a stored graph. `of_clicks` are the numbers of the relations in the first view."""
    view, size = (~np.isin(edges.relation, of_clicks)).astype(np.int64), len(nodes.type)
    value = np.zeros((len(horizons), 1 + view.max(), rank), np.float32)
    line, stored, lines = np.zeros((len(horizons), size), np.int32), Spools(), 1
    stored.append(_rounded(value[:1]))
    for snapshot, horizon in enumerate(horizons):
        adjacency = [scipy.sparse.csr_array((size, size), dtype=bool)] * value.shape[1]
        for channel in np.flatnonzero(edges.forward).tolist():
            visible = _visible(nodes, edges, label_time, channel, horizon)
            for k in range(view[channel], len(adjacency)):
                adjacency[k] = adjacency[k] + visible + visible.T
        joined = np.flatnonzero(np.diff(adjacency[-1].indptr))
        line[snapshot, joined], lines = lines + np.arange(len(joined)), lines + len(joined)
        vectors = np.zeros((len(joined), *value.shape[1:]), np.float32)
        for k, whole in enumerate(adjacency):
            _solve(whole[joined][:, joined], value[snapshot, k], vectors[:, k])
        stored.append(_rounded(vectors))
    times = np.array(horizons, np.int64)
    return Spectra(times, value, nodes.first, line, first_view=view, **stored.finish())


def _rounded(vectors: np.ndarray) -> Arrays:
    power = np.frexp(abs(vectors).max(axis=2) / 127)[1].clip(-100).astype(np.int8)
    return {"vector": np.rint(np.ldexp(vectors, -power[..., None])).astype(np.int8), "power": power}


def _visible(
    nodes: Nodes, edges: Edges, label_time: np.ndarray, channel: int, horizon: int
) -> "scipy.sparse.csr_array":
    """Which nodes a channel joins before the horizon. Non-clicks and pending clicks join none."""
    kind = np.searchsorted(edges.first_channel, channel, side="right") - 1
    first, last = nodes.first[kind : kind + 2]
    start = edges.start[edges.base[channel] + first :][: last - first + 1]
    at = np.zeros(0, np.int64)
    for span in spans(start[-1] - start[0], _MOST_EDGES):
        more = start[0] + np.arange(span.start, span.stop)
        more = more[(edges.time[more] < horizon) & (edges.link[more] != NON_CLICK)]
        if len(label_time):
            more = more[(edges.link[more] != CLICK) | (label_time[edges.row[more]] < horizon)]
        if len(at := np.r_[at, more]) > _MOST_EDGES:
            at = np.sort(at[np.argsort(edges.time[at], kind="stable")[-_MOST_EDGES:]])
    near = first + np.searchsorted(start, at, side="right") - 1
    kept = nodes.birth[near] < horizon
    ends = near[kept].astype(np.int32), edges.neighbour[at[kept]]
    return scipy.sparse.csr_array((np.ones(len(ends[0]), bool), ends), (len(nodes.type),) * 2)


def _solve(adjacency: "scipy.sparse.csr_array", value: np.ndarray, vector: np.ndarray) -> None:
    """Fill in the leading eigenpairs after the first, which only repeats the nodes' degrees.

    The vectors are those of a random walk, so a node's is close to the mean of its neighbours'.
    """
    from scipy.sparse.linalg import eigsh

    degree, rank = np.diff(adjacency.indptr), len(value)
    if not len(joined := np.flatnonzero(degree)):
        return
    # With 1 added to each degree, a tiny component does not claim an eigenvector for itself.
    damping = (1 / np.sqrt(degree[joined] + 1)).astype(np.float32)
    scale = scipy.sparse.diags_array(damping)
    damped = scale @ adjacency[joined][:, joined].astype(np.float32) @ scale
    with one_blas_thread():
        if len(joined) <= max(_DENSE, 2 * rank + 3):
            values, vectors = np.linalg.eigh(damped.toarray())
        else:
            start = np.random.default_rng(0).random(len(joined), np.float32)
            values, vectors = eigsh(damped, rank + 1, which="LA", v0=start, tol=_TOLERANCE)
    best = np.argsort(-values)[1 : rank + 1]
    best = best[values[best] > 1e-4]  # the rest tell neighbours apart
    value[: len(best)] = values[best] / values.max()
    factor = damping * np.float32(np.sqrt(degree.sum() / rank))  # which makes a mean square near 1
    vector[joined, : len(best)] = vectors[:, best] * factor[:, None]
