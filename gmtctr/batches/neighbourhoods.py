"""Attaches fields, features and masks to sampled neighbourhoods."""

import numpy as np
import torch

from gmtctr.batches.batch import Neighbourhoods, Reads, TypedNodes
from gmtctr.batches.gather import IdDropout, gather
from gmtctr.batches.packing import Packer
from gmtctr.data.dataset import Dataset
from gmtctr.features.masks import MaskBuilder
from gmtctr.features.node_features import NodeFeatures
from gmtctr.graph.recipe import GraphSettings
from gmtctr.graph.sampling.plan import Roots
from gmtctr.graph.sampling.sampler import Sampler
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.history import Context
from gmtctr.graph.store.traits import first_states
from gmtctr.memory import check_memory


class NeighbourhoodLoader:
    def __init__(self, dataset: Dataset, graph: Graph, recipe: GraphSettings, reads: Reads) -> None:
        self._nodes = graph.nodes
        self._entities = [dataset.entities[name] for name in graph.types]
        self._sample = Sampler(graph, recipe, dataset)
        self._first_states = first_states(dataset, graph.types)
        self._pack = Packer(graph.nodes.type, self._first_states)
        self._masks = MaskBuilder(graph, reads.masks, recipe.similarity, dataset)
        self._mask_count, self._mask_lines = len(reads.masks), 2 if reads.root_masks else None
        self._features = NodeFeatures(dataset, graph, reads.node_features)
        self.fields = tuple(entities.encoders.fields for entities in self._entities)
        self.width = len(self._features.names)

    def __call__(self, roots: Roots, context: Context, dropout: IdDropout | None) -> Neighbourhoods:
        found = self._sample(roots)
        # Root masks still need a square of links, and perhaps one of cosines.
        masks = 4 * found.link.size * (1 if self._mask_lines else self._mask_count)
        check_memory(masks, "The masks of one batch", "Lower graph.neighbours.")
        states = self._states_at(found.node, roots.time)
        packed = self._pack(found, states)
        features = self._features(roots, found, context, packed.source)

        types, bounds, firsts = [], packed.bounds.tolist(), packed.distinct_bounds.tolist()
        for t, entities in enumerate(self._entities):
            of_type, rows = (
                slice(bounds[t], bounds[t + 1]),
                packed.distinct[firsts[t] : firsts[t + 1]],
            )
            types.append(
                TypedNodes(
                    gather([(entities.values, rows)], self.fields[t], dropout),
                    torch.from_numpy(packed.entry[of_type]),
                    torch.from_numpy(packed.root_entry[t] if t < 2 else packed.entry[:0]),
                    torch.from_numpy(features[of_type]),
                )
            )
        return Neighbourhoods(
            offsets=torch.from_numpy(packed.offsets),
            row=torch.from_numpy(packed.row),
            side=torch.from_numpy(packed.side),
            types=tuple(types),
            place=torch.from_numpy(packed.place),
            masks=torch.from_numpy(self._masks(found, roots.horizon, states, self._mask_lines)),
            links=torch.from_numpy(found.link),
        )

    def _states_at(self, node: np.ndarray, time: np.ndarray) -> np.ndarray:
        """(rows, n): the version of each node that its row may read."""
        if self._first_states[-1] == len(self._nodes.type):
            return node
        state, first = node.copy(), self._nodes.first
        for t, entities in enumerate(self._entities):
            row, slot = ((first[t] <= node) & (node < first[t + 1])).nonzero()
            rows = entities.rows_at(node[row, slot] - first[t], time[row])
            state[row, slot] = self._first_states[t] + rows
        return state
