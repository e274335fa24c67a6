"""GMT for scoring on the CPU, once its weights no longer change."""

from collections.abc import Callable

import numpy as np
import torch

from gmtctr.batches.batch import Batch, Neighbourhoods
from gmtctr.models.base import Network, Output
from gmtctr.models.graph.gmt import GMT
from gmtctr.nn.curves import Curves
from gmtctr.nn.fused_inputs import node_types, placed
from gmtctr.nn.kernels.arrays import STRIP, array
from gmtctr.nn.kernels.operator import LINK_KINDS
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


def _roots(offsets: np.ndarray, links: np.ndarray, nodes: int) -> np.ndarray:
    """Where each row's roots are. The kernels trust what this checks."""
    if links.max() >= LINK_KINDS:
        raise ValueError(f"links must be below {LINK_KINDS}.")
    sizes, most = (offsets[1:] - offsets[:-1]).tolist(), links.shape[1]
    if offsets[0] or offsets[-1] != nodes or not 2 <= min(sizes) <= max(sizes) <= most:
        raise ValueError(f"offsets must rise from 0 to {nodes}, by 2 to {most} nodes a row.")
    return (offsets[:-1, None] + (0, 1)).ravel()


class FrozenGMT:
    """`GMT.forward` on arrays, for a loader's batches. Call it under `torch.no_grad`."""

    @torch.no_grad()
    def __init__(self, network: GMT) -> None:
        # Imported here, so that other models do not wait for the kernels.
        from gmtctr.nn.frozen import (
            FrozenCurves,
            FrozenEmbedding,
            FrozenLinear,
            FrozenMLP,
            FrozenRootLayer,
        )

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
        settings = network.settings
        is_plain = not (settings.batch_norm or any(width % STRIP for width in settings.hidden))
        self._classifier = None
        if is_plain and type(network).last_hidden is GMT.last_hidden:
            self._classifier = FrozenMLP(network.classifier)

    def __call__(self, batch: Batch) -> Output:
        found = batch.neighbourhoods
        assert found is not None
        h, root_fields = self._nodes(found)
        roots = _roots(array(found.offsets), array(found.links), len(h))
        row = [self._context(batch.fields)] if self._context else []
        if self._to_roots and batch.counters is not None:
            row.append(self._curves(array(batch.counters, np.float32)))
            h[roots] += self._to_roots(np.concatenate(row, axis=1)).reshape(-1, h.shape[1])
        graph = found.offsets, found.masks, found.links
        for layer in self._layers:
            h = array(layer(torch.from_numpy(h), *graph))
        g = self._last(h, roots, *graph).reshape(-1, 2 * h.shape[1])
        joined = torch.from_numpy(columns := np.concatenate([g, *root_fields, *row], axis=1))
        if self._classifier:
            return Output(torch.from_numpy(self._classifier(columns)), None, {}, joined)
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
