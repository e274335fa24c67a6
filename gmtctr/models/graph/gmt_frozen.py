"""GMT for scoring on the CPU, once its weights no longer change."""

from collections.abc import Callable

import numpy as np
import torch

from gmtctr.batches.batch import Batch, Neighbourhoods
from gmtctr.models.base import Network, Output
from gmtctr.models.graph.gmt import GMT
from gmtctr.nn.curves import Curves
from gmtctr.nn.fused_inputs import node_types, placed
from gmtctr.nn.kernels.arrays import array
from gmtctr.nn.transformer import MaskedLayer


def frozen(network: Network) -> Callable[[Batch], Output]:
    """A quicker form of the network for scoring, if its settings have one; or else itself."""
    if not isinstance(network, GMT) or not network.nodes.feature_maps:
        return network
    settings, first = network.settings, network.eval().layers[0]
    # GraphSAGE and its like are GMTs with other layers.
    fuses = isinstance(first, MaskedLayer) and first.fuses(network.nodes.feature_maps[0])
    covered = fuses and settings.readout == "roots" and settings.activation == "relu"
    return FrozenGMT(network) if covered else network


class FrozenGMT:
    """`GMT.forward` up to the classifier, on arrays. Call it under `torch.no_grad`."""

    @torch.no_grad()
    def __init__(self, network: GMT) -> None:
        # Imported here, so that other models do not wait for the kernels.
        from gmtctr.nn.frozen import FrozenCurves, FrozenEmbedding, FrozenLinear, FrozenRootLayer

        self._network, nodes, to_roots = network, network.nodes, network.to_roots
        *self._layers, last = network.layers
        self._embeddings = [FrozenEmbedding(each) for each in nodes.embeddings]  # type: ignore[arg-type]
        self._field_maps = [FrozenLinear(*each.parameters()) for each in nodes.field_maps]
        self._feature_maps = [array(each) for each in nodes.feature_maps]
        self._context = FrozenEmbedding(network.context) if network.context else None
        self._to_roots = FrozenLinear(*to_roots.parameters()) if to_roots else None
        curves = network.curves
        self._curves: Callable = FrozenCurves(curves) if isinstance(curves, Curves) else np.asarray
        self._last = FrozenRootLayer(last)  # type: ignore[arg-type]

    def __call__(self, batch: Batch) -> Output:
        found = batch.neighbourhoods
        assert found is not None
        h, root_fields = self._nodes(found)
        roots = (array(found.offsets)[:-1, None] + (0, 1)).ravel()
        row = [self._context(batch.fields)] if self._context else []
        if self._to_roots and batch.counters is not None:
            row.append(self._curves(array(batch.counters, np.float32)))
            h[roots] += self._to_roots(np.concatenate(row, axis=1)).reshape(-1, h.shape[1])
        nodes, graph = torch.from_numpy(h), (found.offsets, found.masks, found.links)
        for layer in self._layers:
            nodes = layer(nodes, *graph)
        g = self._last(nodes, roots, *graph).reshape(-1, 2 * h.shape[1])
        joined = torch.from_numpy(np.concatenate([g, *root_fields, *row], axis=1))
        logits = self._network.classifier.output(self._network.last_hidden(joined, batch))
        return Output(logits.squeeze(-1), None, {}, joined)

    def _nodes(self, found: Neighbourhoods) -> tuple[np.ndarray, list[np.ndarray]]:
        """As `NodeInput`: the nodes, and the embeddings of each row's user and of its item."""
        types, weights = found.types, self._feature_maps
        fields = [embed(nodes.values) for embed, nodes in zip(self._embeddings, types, strict=True)]
        mapped = [linear(x) for linear, x in zip(self._field_maps, fields, strict=True)]
        indices, features = [nodes.index for nodes in types], [nodes.features for nodes in types]
        h = placed(node_types(mapped, indices, features, weights, found.place), mapped, weights)
        return h, [fields[t].take(array(types[t].roots), axis=0) for t in range(2)]
