"""The Deep & Cross Network (Wang et al., ADKDD 2017): cross layers beside an MLP."""

import torch
from pydantic import PositiveInt
from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.cross import CrossNetwork, VectorCross
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.nn.mlp import HiddenSettings


class DCNSettings(NetworkSettings, HiddenSettings):
    cross_layers: PositiveInt = 3


@register("dcn", DCNSettings)
class DCN(Network):
    def __init__(self, settings: DCNSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        width = len(inputs.fields) * settings.embedding.dim
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.cross = CrossNetwork(VectorCross(width) for _ in range(settings.cross_layers))
        self.body = settings.body(width)
        self.output = nn.Linear(width + self.body.width, 1)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        x0 = self.embedding(batch.fields).flatten(1)
        return Output(self.output(torch.cat([self.cross(x0), self.body(x0)], dim=1)).squeeze(-1))
