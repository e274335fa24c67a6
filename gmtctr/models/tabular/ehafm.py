"""EHAFM (Chen, Long, Wu and Lin): multi-head, bit-wise attention over projected embeddings.

A reconstruction from the paper's description and parameter counts. Between layers it uses a dense
map from all heads, which has more weights than the paper counts. Each field keeps its own
higher-order factor, and the attention weights are not normalised.
"""

import torch
from pydantic import PositiveInt
from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.nn.products import BitwiseMixing


class EHAFMSettings(NetworkSettings):
    projection: PositiveInt | None = 32  # the paper's D; None leaves the embeddings unprojected
    heads: PositiveInt = 2
    layers: PositiveInt = 2  # layer l holds interactions of order l + 1


@register("ehafm", EHAFMSettings)
class EHAFM(Network):
    def __init__(self, settings: EHAFMSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        width = settings.projection or dim
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.project = nn.Linear(dim, width, bias=False) if settings.projection else nn.Identity()
        self.mixings = nn.ModuleList(
            BitwiseMixing(fields, settings.heads, width) for _ in range(settings.layers)
        )
        self.merges = nn.ParameterList(
            nn.Linear(width * settings.heads, width).weight for _ in range(settings.layers - 1)
        )
        self.linear = nn.Linear(fields * dim, 1)
        self.output = nn.Linear(settings.layers * fields, 1, bias=False)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        a = b = self.project(e).permute(2, 1, 0).contiguous()  # (width, fields, rows)
        pooled = []
        for layer, mixing in enumerate(self.mixings):
            h = torch.relu(b.unsqueeze(1) * mixing(a)).flatten(0, 1)  # (width·heads, fields, rows)
            pooled.append(h.sum(0))
            if layer < len(self.merges):
                b = (self.merges[layer] @ h.flatten(1)).unflatten(1, h.shape[1:])
        logits = self.linear(e.flatten(1)) + self.output(torch.cat(pooled).T)
        return Output(logits.squeeze(-1))
