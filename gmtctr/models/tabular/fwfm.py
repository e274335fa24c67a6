"""The field-weighted FM (Pan et al., WWW 2018): one trainable strength per pair of fields."""

from typing import Literal

import torch
from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding, first_order
from gmtctr.nn.products import Pairs


class FwFMSettings(NetworkSettings):
    # The first-order term: a scalar per value, or e_i times a vector per value or per field.
    linear: Literal["lw", "felv", "filv"] = "lw"


@register("fwfm", FwFMSettings)
class FwFM(Network):
    def __init__(self, settings: FwFMSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.pairs = Pairs(fields)
        self.strengths = nn.Parameter(torch.ones(self.pairs.count))  # it starts as an FM
        self.bias = nn.Parameter(torch.zeros(()))
        self.form = settings.linear
        if self.form == "lw":
            self.per_value = first_order(inputs.fields, settings.embedding)
        elif self.form == "felv":
            self.per_value = FieldEmbedding(inputs.fields, settings.embedding)
        else:
            self.per_field = nn.Parameter(torch.randn(fields, dim) / (fields * dim) ** 0.5)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        w = self.per_field if self.form == "filv" else self.per_value(batch.fields)
        first = (w if self.form == "lw" else w * e).sum((1, 2))
        return Output(self.bias + first + self.pairs.inner(e) @ self.strengths)
