"""APNN: an MLP on attention-weighted fields, attention-pooled pairs and inner products.

A reconstruction from an outline of the model.
"""

import torch
from pydantic import PositiveInt

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.nn.mlp import HiddenSettings
from gmtctr.nn.pooling import AttentionPooling
from gmtctr.nn.products import Pairs


class APNNSettings(NetworkSettings, HiddenSettings):
    attention_dim: PositiveInt = 8


@register("apnn", APNNSettings)
class APNN(Network):
    def __init__(self, settings: APNNSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.pairs = Pairs(fields)
        self.over_fields = AttentionPooling(dim, settings.attention_dim)
        self.over_pairs = AttentionPooling(dim, settings.attention_dim)
        self.mlp = settings.mlp(fields * dim + dim + self.pairs.count)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        first = (self.over_fields.weights(e).unsqueeze(-1) * e).flatten(1)
        second, _ = self.over_pairs(self.pairs.products(e))
        return Output(self.mlp(torch.cat([first, second, self.pairs.inner(e)], dim=1)))
