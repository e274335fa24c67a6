"""The counters of a row: the columns of its row blocks for its user, then those for its item."""

from collections.abc import Sequence

import numpy as np

from gmtctr.data.dataset import Dataset
from gmtctr.features.block import ROW_BLOCKS, Layout, Source, subjects_of
from gmtctr.graph.sampling.plan import Roots
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.history import Context

DEFAULT_BLOCKS = ("tally", "window")


class RowCounters:
    """Not for several threads at once, because blocks keep working memory."""

    def __init__(self, dataset: Dataset, graph: Graph, blocks: Sequence[str]) -> None:
        self._history, self._sides = graph.history, []
        self.names: list[str] = []
        for side, root in enumerate(graph.types[:2]):
            source = Source(dataset, graph, side)
            of_side = blocks if root in dataset.settings.roots else ()
            layout = Layout((ROW_BLOCKS.find(name)(source) for name in of_side), len(self.names))
            self.names += [f"{root}.{name}" for name in layout.names]
            self._sides.append(layout)

    def __call__(self, roots: Roots, context: Context) -> np.ndarray:
        """Return an array of shape (rows, counters)."""
        out = np.zeros((len(roots.node), len(self.names)), np.float32)
        for side, layout in enumerate(self._sides):
            places = np.arange(side, roots.node.size, 2)
            layout.fill(subjects_of(self._history, roots, context, roots.node, places), out)
        return out
