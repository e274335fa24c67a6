"""The input of a graph model: one map per node type, into a common width."""

import torch
from torch import Tensor, nn

from gmtctr.batches.batch import Inputs, Neighbourhoods
from gmtctr.nn.embedding import EmbeddingSettings, FieldEmbedding


class NodeInput(nn.Module):
    """h_i = A_t [embeddings; features] + a_t. Each distinct node is embedded once."""

    def __init__(self, inputs: Inputs, embedding: EmbeddingSettings, width: int) -> None:
        super().__init__()
        sizes = [len(fields) * embedding.dim for fields in inputs.node_fields]
        self.root_width = sizes[0] + sizes[1]
        self.embeddings = nn.ModuleList(FieldEmbedding(f, embedding) for f in inputs.node_fields)
        self.field_maps = nn.ModuleList(nn.Linear(size, width) for size in sizes)
        self.feature_maps = nn.ParameterList(
            torch.randn(inputs.node_features, width) / (3 * inputs.node_features) ** 0.5
            for _ in (sizes if inputs.node_features else ())
        )

    def forward(self, found: Neighbourhoods) -> tuple[Tensor, Tensor]:
        """The nodes, (nodes, width); and the embeddings [x_u; x_v], (rows, root_width)."""
        mapped, roots = [], []
        for t, nodes in enumerate(found.types):
            x = self.embeddings[t](nodes.values).flatten(1)
            h = self.field_maps[t](x).index_select(0, nodes.index)
            mapped.append(h.addmm(nodes.features, self.feature_maps[t]) if self.feature_maps else h)
            if t < 2:
                roots.append(x.index_select(0, nodes.roots))
        return torch.cat(mapped).index_select(0, found.place), torch.cat(roots, dim=1)
