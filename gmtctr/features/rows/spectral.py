"""How close the user and the item lie in the whole graph, by their node vectors.

Each view of the graph gives three cosines, which weigh the broadest divisions of the graph more and
more; the length of each vector, which says how clearly its node belongs somewhere; and their
product.
"""

from functools import partial

import numpy as np

from gmtctr.features.block import NO_COLUMNS, ROW_BLOCKS, Block, Source, Subjects, declare
from gmtctr.features.placing import snapshots_at, unit, vectors_of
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
    weights = np.stack([((1 + spectra.value) / 2) ** steps for steps in STEPS.values()], axis=1)
    return Block(partial(_fill, source.graph, weights), first=names)


def _fill(
    graph: Graph, weights: np.ndarray, subjects: Subjects, out: np.ndarray, first: int
) -> None:
    assert graph.spectra
    vectors = vectors_of(graph, subjects.roots.node, subjects.roots.horizon)
    weight = weights[snapshots_at(graph.spectra, subjects.roots.horizon)]
    user, item = vectors[:, :1], vectors[:, 1:]
    lengths, product = np.sqrt((vectors * vectors).sum(axis=3)), (user * item).sum(axis=3)
    columns = (
        2 * (unit(user * weight) * unit(item * weight)).sum(axis=3),
        np.log1p(4 * lengths) - 1,
        np.arcsinh(4 * product),
    )
    values = np.hstack(columns)
    out[:, first : first + values.shape[1] * values.shape[2]] = values.reshape(len(out), -1)
