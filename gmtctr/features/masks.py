"""The four masks of a neighbourhood. A padding node attends to itself alone."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.data.dataset import Dataset
from gmtctr.features.co_clicks import CoClicks
from gmtctr.features.content_cosines import ContentCosines
from gmtctr.features.placing import unit, vectors_of
from gmtctr.graph.recipe import SimilaritySettings
from gmtctr.graph.sampling.neighbourhood import Subgraphs
from gmtctr.graph.store.edges import Nodes
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.traits import Traits
from gmtctr.nn.kernels.arrays import STRIP
from gmtctr.nn.kernels.strips import full, get, put
from gmtctr.prefetch import prefetch, prefetch_span

Mask = Literal["induced", "similarity", "cross", "complete"]
MASKS: tuple[Mask, ...] = get_args(Mask)
_INDUCED, _SIMILARITY, _CROSS, _COMPLETE = range(4)
_TIE = 1e-6  # equal cosines differ by up to this much in float32


class MaskBuilder:
    """Not for several threads at once: it keeps working memory."""

    def __init__(
        self,
        graph: Graph,
        masks: Sequence[Mask],
        similarity: SimilaritySettings,
        dataset: Dataset | None = None,  # whose text and vectors are compared too
    ) -> None:
        self._content = None
        if dataset and "similarity" in masks:
            self._content = ContentCosines(dataset, graph.types, similarity.groups)
        self._graph, self._kinds = graph, np.array([MASKS.index(mask) for mask in masks], np.int64)
        self._nearest = similarity.k if similarity.form == "knn" else 0
        self._co_weight = similarity.co_clicks if "similarity" in masks else 0
        self._vector_weight = similarity.vectors if "similarity" in masks and graph.spectra else 0
        self._co_clicks = CoClicks(graph) if self._co_weight else None
        self._line = np.zeros(
            max(graph.traits.axis.max(initial=0) + 1, graph.traits.axes), np.int32
        )

    def __call__(
        self, found: Subgraphs, horizon: np.ndarray, states: np.ndarray | None = None,
        lines: int | None = None,
    ) -> np.ndarray:  # fmt: skip
        """(rows, masks, n, n), or only the first `lines` of each mask.

        `states` are those of the nodes, where there are versions.
        """
        nodes, traits, (rows, n) = self._graph.nodes, self._graph.traits, found.node.shape
        states, lines = found.node if states is None else states, lines or n
        most = (traits.start.take(states + traits.to_end) - traits.start.take(states)).max(
            initial=0
        )
        out = np.zeros((rows, len(self._kinds), lines, n), np.float32)
        vectors = np.zeros((lines * most + 2, -(-lines // STRIP) * STRIP), np.float32)
        added = np.zeros((0, n, n), np.float32)
        if self._co_clicks:
            added = self._co_clicks(found, horizon) * np.float32(self._co_weight)
        if self._vector_weight:
            directions = unit(vectors_of(self._graph, found.node, horizon)[:, :, -1])
            cosines = self._vector_weight * np.maximum(
                directions @ directions.transpose(0, 2, 1), 0
            )
            cosines[:, range(n), range(n)] = 0
            added = cosines + added if len(added) else cosines
        if self._content:
            added = self._content(states, added if len(added) else None)
        kinds, nearest = self._kinds, self._nearest
        _fill(nodes, traits, found, states, kinds, nearest, added, self._line, vectors, out)
        return out


@accessor
def _entries(traits: Traits, state: int) -> range:
    """Unsigned, which spares numba's check for negative indices."""
    return range(np.uint64(traits.start[state]), np.uint64(traits.start[state + traits.to_end]))


@accessor
def _cosines(
    nodes: Nodes,
    traits: Traits,
    members: np.ndarray,
    states: np.ndarray,
    line: np.ndarray,
    vectors: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fills in the members' cosines. Each axis of those that `out` has lines for gets a `line` of
    `vectors`, whose last takes one member's dot products. The rest is left zero, as it is found.
    """
    for a in states:
        prefetch_span(traits.axis, traits.start[a], traits.start[a + traits.to_end])
        prefetch_span(traits.value, traits.start[a], traits.start[a + traits.to_end])
        prefetch(traits.scale, a)
    used, leading, last = 0, states[: len(out)], len(vectors) - 1
    for i, a in enumerate(leading):
        for at in _entries(traits, a):
            axis = np.uint64(traits.axis[at])
            is_new = line[axis] == 0  # which the CPU could not foresee, so there is no branch
            used += is_new
            line[axis] += used * is_new
            vectors[np.uint64(line[axis]), np.uint64(i)] = traits.value[at]
    for i, a in enumerate(states):
        if traits.start[a] == traits.start[a + traits.to_end]:
            continue
        for j in range(0, min(i, len(out)), STRIP):
            dots = full(0)
            for at in _entries(traits, a):
                shared = get(vectors, line[np.uint64(traits.axis[at])], j)
                dots = dots + full(traits.value[at]) * shared
            put(vectors, last, j, dots)
        node_type, later = np.uint64(nodes.type[members[i]]), np.uint64(i)
        for k in range(np.uint64(min(i, len(out)))):
            other = np.uint64(nodes.type[np.uint64(members[k])])
            scale = (
                traits.scale[np.uint64(a), other] * traits.scale[np.uint64(states[k]), node_type]
            )
            out[k, later] = max(vectors[last, k], np.float32(0)) * scale
            if i < len(out):
                out[later, k] = out[k, later]
    for a in leading:
        for at in _entries(traits, a):
            line[np.uint64(traits.axis[at])] = 0
    for taken in range(1, used + 1):
        for j in range(0, len(leading), STRIP):
            put(vectors, taken, j, full(0))


@accessor
def _keep_nearest(nodes: Nodes, members: np.ndarray, k: int, out: np.ndarray) -> None:
    for i in range(min(len(members), len(out))):
        for _ in range(k):
            best = i  # whose own entry is still 0
            for j in range(len(members)):
                margin = -_TIE if nodes.hash[members[j]] < nodes.hash[members[best]] else _TIE
                if out[i, j] > 0 and (best == i or out[i, j] - out[i, best] > margin):
                    best = j
            if best != i:
                out[i, best] = -1  # chosen
        for j in range(len(members)):
            out[i, j] = out[i, j] < 0


@kernel
def _fill(
    nodes: Nodes,
    traits: Traits,
    found: Subgraphs,
    states: np.ndarray,
    kinds: np.ndarray,
    nearest: int,
    added: np.ndarray,  # to each row's cosines; or empty
    line: np.ndarray,
    vectors: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        count, side = found.size[row], found.side[row]
        lines = min(count, out.shape[2])
        for m in range(len(kinds)):
            mask, kind = out[row, m], kinds[m]
            if kind == _SIMILARITY:
                members = found.node[row, :count]
                _cosines(nodes, traits, members, states[row, :count], line, vectors, mask)
                if len(added):
                    for i in range(lines):
                        for j in range(np.uint64(count)):
                            mask[i, j] = min(mask[i, j] + added[row, i, j], np.float32(1))
                if nearest:
                    _keep_nearest(nodes, members, nearest, mask)
            for i in range(lines):
                entries, link, its_side = mask[i], found.link[row, i], side[i]
                if kind == _INDUCED:
                    for j in range(np.uint64(count)):
                        entries[j] = link[j] != 0
                elif kind == _CROSS:
                    for j in range(np.uint64(count)):
                        entries[j] = side[j] != its_side
                elif kind == _COMPLETE:
                    entries[:count] = 1
                else:
                    mask[i, i] = 1
            for i in range(count, len(mask)):
                mask[i, i] = 1
