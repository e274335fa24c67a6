"""The features of the nodes of a neighbourhood: the columns of the chosen node blocks."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from gmtctr.compiled import kernel
from gmtctr.data.dataset import Dataset
from gmtctr.features.block import NODE_BLOCKS, Drawn, Layout, Source, subjects_of
from gmtctr.graph.sampling.neighbourhood import Subgraphs
from gmtctr.graph.sampling.plan import Roots
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.history import Context

NodeFeature = Annotated[str, AfterValidator(NODE_BLOCKS.checked)]
# Stored weights expect these blocks in this order, however they were listed. Any others follow.
NODE_FEATURES = ("sides", "roles", "counters", "edges", "grades", "context", "paths")


class NodeFeatures:
    """Not for several threads at once, because blocks keep working memory."""

    def __init__(self, dataset: Dataset, graph: Graph, wanted: Sequence[str]) -> None:
        blocks = [name for name in dict.fromkeys([*NODE_FEATURES, *wanted]) if name in wanted]
        self._layout = Layout(NODE_BLOCKS.find(name)(Source(dataset, graph)) for name in blocks)
        self._graph, self.names = graph, self._layout.names

    def __call__(
        self, roots: Roots, found: Subgraphs, context: Context, places: np.ndarray
    ) -> np.ndarray:
        """Return a line for each of `places`, which are flat indices into `found.node`."""
        out = np.zeros((len(places), len(self.names)), np.float32)
        if self.names:
            subjects = subjects_of(self._graph.history, roots, context, found.node, places)
            drawn = Drawn(found, found.root_edge.take(places))
            _to_log_rows(self._graph.edges.row, drawn.logged)
            self._layout.fill(subjects, drawn, out)
        return out


@kernel
def _to_log_rows(rows: np.ndarray, edges: np.ndarray) -> None:
    """Replace each edge by the log row behind it. -1 stays."""
    for k, edge in enumerate(edges):
        if edge >= 0:
            edges[k] = rows[edge]
