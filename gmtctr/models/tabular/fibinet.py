"""FiBiNET (Huang et al., RecSys 2019): bilinear products of plain and re-weighted embeddings.

The two branches have separate matrices. The field weights end in a sigmoid by default: with few
fields the paper's ReLU (`gate: relu`) is often zero from the start, and then never learns.
"""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding, FieldLinear
from gmtctr.nn.mlp import HiddenSettings
from gmtctr.nn.products import Bilinear, Sharing


class FiBiNETSettings(NetworkSettings, HiddenSettings):
    bilinear: Sharing = "interaction"
    reduction: PositiveInt = 3  # fields per hidden unit of the gate
    gate: Literal["sigmoid", "relu"] = "sigmoid"
    hidden: tuple[PositiveInt, ...] = (64, 64)


@register("fibinet", FiBiNETSettings)
class FiBiNET(Network):
    def __init__(self, settings: FiBiNETSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        squeezed = max(1, fields // settings.reduction)
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.linear = FieldLinear(inputs.fields, settings.embedding)
        self.gate = nn.Sequential(
            nn.Linear(fields, squeezed, bias=False),
            nn.ReLU(),
            nn.Linear(squeezed, fields, bias=False),
            nn.ReLU() if settings.gate == "relu" else nn.Sigmoid(),
        )
        self.plain = Bilinear(fields, dim, settings.bilinear)
        self.gated = Bilinear(fields, dim, settings.bilinear)
        self.mlp = settings.mlp(fields * (fields - 1) * dim)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        reweighted = self.gate(e.mean(2)).unsqueeze(-1) * e
        products = torch.cat([self.plain(e), self.gated(reweighted)], dim=1)
        return Output(self.linear(batch.fields) + self.mlp(products.flatten(1)))
