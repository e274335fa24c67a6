"""How close the user and the item lie in the whole graph, by their node vectors.

Each view of the graph gives three cosines, which weigh the broadest divisions of the graph more and
more; the length of each vector, which says how clearly its node belongs somewhere; and their
product.
"""

from functools import partial

import numpy as np

from gmtctr.compiled import compile_with
from gmtctr.features.block import NO_COLUMNS, ROW_BLOCKS, Block, Source, Subjects, declare
from gmtctr.features.placing import snapshots_at, vectors_of
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.spectra import VIEWS

STEPS = {"fine": 2, "middle": 8, "broad": 24}  # of a lazy random walk from each root
_COLUMNS = (*STEPS, "user_length", "item_length", "product")


@declare(ROW_BLOCKS)
def spectral(source: Source) -> Block:
    if source.side == 0 or not (spectra := source.graph.spectra):
        return NO_COLUMNS
    views = VIEWS[: spectra.value.shape[1]]
    names = [f"spectral.{view}.{column}" for column in _COLUMNS for view in views]
    weights = np.stack([((1 + spectra.value) / 2) ** n for n in (*STEPS.values(), 0)], axis=1)
    return Block(partial(_fill, source.graph, weights), first=names)


def _fill(
    graph: Graph, weights: np.ndarray, subjects: Subjects, out: np.ndarray, first: int
) -> None:
    assert graph.spectra
    vectors = vectors_of(graph, subjects.roots.node, subjects.roots.horizon)
    _compare(vectors, weights, snapshots_at(graph.spectra, subjects.roots.horizon), out, first)


@compile_with(_nrt=False, fastmath={"reassoc"})
def _compare(
    vectors: np.ndarray, weights: np.ndarray, snapshots: np.ndarray, out: np.ndarray, first: int
) -> None:
    """`weights` are (snapshots, steps, views, rank). The last of the steps weighs all alike."""
    _, steps, views, rank = weights.shape
    for row, snapshot in enumerate(snapshots):
        for step in range(steps):
            for view in range(views):
                product = user = item = np.float32(0)
                for c in range(np.uint64(rank)):
                    a = vectors[row, 0, view, c] * weights[snapshot, step, view, c]
                    b = vectors[row, 1, view, c] * weights[snapshot, step, view, c]
                    product, user, item = product + a * b, user + a * a, item + b * b
                at, lengths = first + step * views + view, (np.sqrt(user), np.sqrt(item))
                if step < steps - 1:
                    out[row, at] = 2 * product / (max(lengths[0], 1e-15) * max(lengths[1], 1e-15))
                    continue
                for side in range(2):
                    out[row, at + side * views] = np.log1p(4 * lengths[side]) - 1
                out[row, at + 2 * views] = np.arcsinh(4 * product)
