"""Deep Crossing (Shan et al., KDD 2016): residual units on the concatenated embeddings."""

import torch
from pydantic import PositiveInt
from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.nn.mlp import HiddenSettings


class DeepCrossingSettings(NetworkSettings, HiddenSettings):
    hidden: tuple[PositiveInt, ...] = (128, 128)  # the inner width of each unit


@register("deep_crossing", DeepCrossingSettings)
class DeepCrossing(Network):
    def __init__(self, settings: DeepCrossingSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        width = len(inputs.fields) * settings.embedding.dim
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.units = nn.ModuleList(
            nn.Sequential(settings.body(width, [inner]), nn.Linear(inner, width))
            for inner in settings.hidden
        )
        self.output = nn.Linear(width, 1)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        x = self.embedding(batch.fields).flatten(1)
        for unit in self.units:
            x = torch.relu(x + unit(x))
        return Output(self.output(x).squeeze(-1))
