"""Items whose node vectors lie nearest to the user's."""

import numpy as np

from gmtctr.candidates.catalogue import Catalogue, Query
from gmtctr.candidates.steps import NONE, NodeScores
from gmtctr.data.dataset import NOBODY
from gmtctr.features.placing import snapshots_at, unit, vectors_of

AMONG = 8192  # the most clicked items of a snapshot are searched; walks reach the others
_FOUND = 256


def nearest_vectors(query: Query) -> dict[str, NodeScores]:
    """The search is exact, for the reason that `timeline.nearest` gives."""
    from usearch.index import MetricKind, search

    catalogue, spectra = query.catalogue, query.catalogue.graph.spectra
    if not spectra:
        return {}
    snapshot = int(snapshots_at(spectra, np.array([query.horizon]))[0])
    if not (taste := _taste(query)).any():
        return {"vectors": NONE}
    nodes, vectors = catalogue.kept("vectors", snapshot, lambda: _searched(catalogue, snapshot))
    found = search(
        vectors, taste[None], min(_FOUND, len(nodes)), MetricKind.IP, exact=True, threads=1
    )
    nearest = NodeScores(nodes[found.keys.ravel()], 1 - found.distances.ravel().astype(float))
    return {"vectors": nearest.take(nearest.value > 0)}


def cosines(query: Query, nodes: np.ndarray) -> np.ndarray:
    if not query.catalogue.graph.spectra:
        return np.zeros(len(nodes))
    return (_directions(query.catalogue, nodes, query.horizon) * _taste(query)).sum(axis=1)


def _taste(query: Query) -> np.ndarray:
    return unit(_directions(query.catalogue, query.clicks.node[:64], query.horizon).sum(axis=0))


def _directions(catalogue: Catalogue, nodes: np.ndarray, horizon: int) -> np.ndarray:
    """The nodes' vectors at length 1, in which each view counts the same."""
    after_roots = np.r_[NOBODY, NOBODY, nodes][None]
    vectors = vectors_of(catalogue.graph, after_roots, np.array([horizon]))[0, 2:]
    return unit(unit(vectors).reshape(len(nodes), vectors.shape[1] * vectors.shape[2]))


def _searched(catalogue: Catalogue, snapshot: int) -> tuple[np.ndarray, np.ndarray]:
    spectra, walker = catalogue.graph.spectra, catalogue.walker
    assert spectra
    horizon = int(spectra.horizon[snapshot])
    nodes = catalogue.first + np.flatnonzero(spectra.line[snapshot, slice(*spectra.first[1:3])])
    nodes = walker.best(
        NodeScores(nodes, walker.degrees(nodes, walker.clicks, horizon)), AMONG
    ).node
    return nodes, _directions(catalogue, nodes, horizon)
