"""The dual input-aware FM (Lu et al., IJCAI 2020): self-attention and an MLP rescale the fields."""

from pydantic import PositiveInt
from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.models.tabular.fm import FM
from gmtctr.nn.interacting import InteractingLayer
from gmtctr.nn.mlp import HiddenSettings
from gmtctr.nn.products import factorisation_machine


class DIFMSettings(NetworkSettings, HiddenSettings):
    heads: PositiveInt = 2
    head_dim: PositiveInt = 8


@register("difm", DIFMSettings)
class DIFM(FM):
    def __init__(self, settings: DIFMSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        self.interacting = InteractingLayer(dim, settings.heads, settings.head_dim, scale=True)
        self.vector_wise = nn.Linear(
            fields * settings.heads * settings.head_dim, fields, bias=False
        )
        self.body = settings.body(fields * dim)
        self.bit_wise = nn.Linear(self.body.width, fields, bias=False)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        vector_wise = self.vector_wise(self.interacting(e).flatten(1))
        factors = (vector_wise + self.bit_wise(self.body(e.flatten(1)))).unsqueeze(-1)
        return Output(self.linear(batch.fields, factors) + factorisation_machine(factors * e))
