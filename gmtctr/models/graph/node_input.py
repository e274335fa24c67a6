"""The input of a graph model: one map per node type, into a common width."""

import torch
from torch import Tensor, nn

from gmtctr.batches.batch import Inputs, Neighbourhoods
from gmtctr.nn.embedding import EmbeddingSettings, FieldEmbedding
from gmtctr.nn.fused_inputs import place_nodes
from gmtctr.nn.kernels.arrays import fits
from gmtctr.nn.linear import Linear


class NodeInput(nn.Module):
    """h_i = A_t [embeddings; features] + a_t. Each distinct node is embedded once."""

    def __init__(self, inputs: Inputs, embedding: EmbeddingSettings, width: int) -> None:
        super().__init__()
        sizes = [len(fields) * embedding.dim for fields in inputs.node_fields]
        self.root_width = sizes[0] + sizes[1]
        self.embeddings = nn.ModuleList(FieldEmbedding(f, embedding) for f in inputs.node_fields)
        self.field_maps = nn.ModuleList(Linear(size, width) for size in sizes)
        self.feature_maps = nn.ParameterList(
            torch.randn(inputs.node_features, width) / (3 * inputs.node_features) ** 0.5
            for _ in (sizes if inputs.node_features else ())
        )

    def forward(self, found: Neighbourhoods) -> tuple[Tensor, Tensor]:
        """The nodes, (nodes, width); and the embeddings [x_u; x_v], (rows, root_width)."""
        mapped, roots = [], []
        for t, nodes in enumerate(found.types):
            x = self.embeddings[t](nodes.values).flatten(1)
            mapped.append(self.field_maps[t](x))
            if t < 2:  # Taking them from `x` would cost a second gradient of its size.
                roots.append(self.embeddings[t](nodes.values.take(nodes.roots)).flatten(1))
        return self._placed(mapped, found), torch.cat(roots, dim=1)

    def _placed(self, mapped: list[Tensor], found: Neighbourhoods) -> Tensor:
        """Each node's vector, from that of its distinct node and from its own features."""
        indices, features = [n.index for n in found.types], [n.features for n in found.types]
        if self.feature_maps and fits(mapped[0], mapped[0].shape[1]):
            return place_nodes(mapped, indices, features, list(self.feature_maps), found.place)
        parts = [
            of_type.index_select(0, index) for of_type, index in zip(mapped, indices, strict=True)
        ]
        for t, weight in enumerate(self.feature_maps):
            parts[t] = parts[t].addmm(features[t], weight)
        return torch.cat(parts).index_select(0, found.place)
