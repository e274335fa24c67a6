"""DCNv2 (Wang et al., WWW 2021): matrix cross layers, beside or beneath an MLP."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.cross import CrossNetwork, MatrixCross, MixtureCross
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.nn.mlp import HiddenSettings


class DCNv2Settings(NetworkSettings, HiddenSettings):
    cross_layers: PositiveInt = 2
    structure: Literal["parallel", "stacked"] = "parallel"
    rank: PositiveInt | None = None  # a rank turns each matrix into a mixture of low-rank experts
    experts: PositiveInt = 4  # how many experts such a mixture has


@register("dcnv2", DCNv2Settings)
class DCNv2(Network):
    def __init__(self, settings: DCNv2Settings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        width = len(inputs.fields) * settings.embedding.dim
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.cross = CrossNetwork(
            MixtureCross(width, settings.rank, settings.experts)
            if settings.rank
            else MatrixCross(width)
            for _ in range(settings.cross_layers)
        )
        self.body = settings.body(width)
        self.stacked = settings.structure == "stacked"
        self.output = nn.Linear(self.body.width + (0 if self.stacked else width), 1)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        x0 = self.embedding(batch.fields).flatten(1)
        crossed = self.cross(x0)
        top = self.body(crossed) if self.stacked else torch.cat([crossed, self.body(x0)], dim=1)
        return Output(self.output(top).squeeze(-1))
