"""The four masks of a neighbourhood. A padding node attends to itself alone."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.graph.edges import Nodes
from gmtctr.graph.graph import Graph
from gmtctr.graph.neighbourhood import Neighbourhoods
from gmtctr.graph.recipe import SimilaritySettings
from gmtctr.graph.traits import Traits

Mask = Literal["induced", "similarity", "cross", "complete"]
MASKS: tuple[Mask, ...] = get_args(Mask)
_INDUCED, _SIMILARITY, _CROSS, _COMPLETE = range(4)


class MaskBuilder:
    """Not for several threads at once: it keeps working memory."""

    def __init__(self, graph: Graph, masks: Sequence[Mask], similarity: SimilaritySettings) -> None:
        self._graph, self._kinds = graph, np.array([MASKS.index(mask) for mask in masks])
        self._nearest = similarity.k if similarity.form == "knn" else 0
        self._latest = np.zeros(len(graph.traits.group), np.int32)
        self._most_traits = int(np.diff(graph.traits.start).max())

    def __call__(self, found: Neighbourhoods) -> np.ndarray:
        """(rows, masks, n, n)"""
        graph, (rows, n) = self._graph, found.node.shape
        out = np.zeros((rows, len(self._kinds), n, n), np.float32)
        chain = np.empty((n * self._most_traits + 1, 3), np.int64)
        norms = np.empty((n, len(graph.types)), np.float32)
        _fill(
            graph.nodes,
            graph.traits,
            found,
            self._kinds,
            self._nearest,
            self._latest,
            chain,
            norms,
            out,
        )
        return out


@accessor
def _cosines(
    nodes: Nodes,
    traits: Traits,
    members: np.ndarray,
    latest: np.ndarray,
    chain: np.ndarray,
    norms: np.ndarray,
    out: np.ndarray,
) -> None:
    # Entries on one axis are chained, so only pairs that share something cost anything.
    used = 0
    for i in range(len(members)):
        for kind in range(norms.shape[1]):
            norms[i, kind] = 0
        for at in range(traits.start[members[i]], traits.start[members[i] + 1]):
            axis, value = traits.axis[at], traits.value[at]
            for kind in range(norms.shape[1]):
                norms[i, kind] += value * value * traits.has[kind, traits.group[axis]]
            entry = latest[axis]
            used += 1
            chain[used, 0], chain[used, 1], chain[used, 2] = entry, i, at
            latest[axis] = used
            while entry:
                out[i, chain[entry, 1]] += value * traits.value[chain[entry, 2]]
                entry = chain[entry, 0]
    for entry in range(1, used + 1):
        latest[traits.axis[chain[entry, 2]]] = 0
    for i in range(len(members)):
        for j in range(i):
            cosine = np.float32(0)
            if out[i, j] > 0:
                lengths = norms[i, nodes.type[members[j]]] * norms[j, nodes.type[members[i]]]
                cosine = out[i, j] / np.sqrt(lengths)
            out[i, j] = out[j, i] = cosine


@accessor
def _keep_nearest(nodes: Nodes, members: np.ndarray, k: int, out: np.ndarray) -> None:
    for i in range(len(members)):
        for _ in range(k):
            best = i  # whose own entry is still 0
            for j in range(len(members)):
                tied = (
                    out[i, j] == out[i, best] and nodes.hash[members[j]] < nodes.hash[members[best]]
                )
                if out[i, j] > 0 and (out[i, j] > out[i, best] or tied):
                    best = j
            if best != i:
                out[i, best] = -1  # chosen
        for j in range(len(members)):
            out[i, j] = out[i, j] < 0


@kernel
def _fill(
    nodes: Nodes,
    traits: Traits,
    found: Neighbourhoods,
    kinds: np.ndarray,
    nearest: int,
    latest: np.ndarray,
    chain: np.ndarray,
    norms: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        count, side = found.count[row], found.side[row]
        for m in range(len(kinds)):
            mask, kind = out[row, m], kinds[m]
            if kind == _SIMILARITY:
                _cosines(nodes, traits, found.node[row, :count], latest, chain, norms, mask)
                if nearest:
                    _keep_nearest(nodes, found.node[row, :count], nearest, mask)
            for i in range(count):
                if kind == _INDUCED:
                    for j in range(count):
                        mask[i, j] = found.link[row, i, j] != 0
                elif kind == _CROSS:
                    for j in range(count):
                        mask[i, j] = side[i] != side[j]
                elif kind == _COMPLETE:
                    for j in range(count):
                        mask[i, j] = 1
                else:
                    mask[i, i] = 1
            for i in range(count, len(mask)):
                mask[i, i] = 1
