"""How a node stands to each root: by two steps within the neighbourhood, and by node vectors."""

from functools import partial

import numpy as np

from gmtctr.features.block import NODE_BLOCKS, Block, Drawn, Source, Subjects, declare
from gmtctr.features.placing import unit, vectors_of
from gmtctr.graph.store.edges import NON_CLICK, SELF
from gmtctr.graph.store.graph import Graph


@declare(NODE_BLOCKS)
def standing(source: Source) -> Block:
    paths, cosines = ([f"{root}.{name}" for root in ("user", "item")] for name in ("paths", "near"))
    return Block(partial(_fill, source.graph), paths=paths, cosines=cosines)


def _fill(
    graph: Graph, subjects: Subjects, drawn: Drawn, out: np.ndarray, paths: int, cosines: int
) -> None:
    link, places = drawn.found.link, (subjects.row, subjects.slot)
    joined = ((link > SELF) & (link != NON_CLICK)).astype(np.float32)
    out[:, paths : paths + 2] = np.log1p((joined[:, :, 2:] @ joined[:, 2:, :2])[places])
    if graph.spectra:
        vectors = unit(vectors_of(graph, drawn.found.node, subjects.roots.horizon)[:, :, -1])
        out[:, cosines : cosines + 2] = (
            2 * np.einsum("rnc,rkc->rnk", vectors, vectors[:, :2])[places]
        )
