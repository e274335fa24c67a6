"""DCFM: hidden layers, a cross network and an FM side by side, feeding one MLP.

A reconstruction from an outline of the model.
"""

import torch
from pydantic import PositiveInt

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.cross import CrossNetwork, VectorCross
from gmtctr.nn.embedding import FieldEmbedding, FieldLinear
from gmtctr.nn.mlp import MLP, HiddenSettings
from gmtctr.nn.products import factorisation_machine


class DCFMSettings(NetworkSettings, HiddenSettings):
    cross_layers: PositiveInt = 3
    top: tuple[PositiveInt, ...] = (64,)  # the hidden widths of the final MLP


@register("dcfm", DCFMSettings)
class DCFM(Network):
    def __init__(self, settings: DCFMSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        width = len(inputs.fields) * settings.embedding.dim
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.linear = FieldLinear(inputs.fields, settings.embedding)
        self.body = settings.body(width)
        self.cross = CrossNetwork(VectorCross(width) for _ in range(settings.cross_layers))
        joined = self.body.width + width + 2
        self.mlp = MLP(joined, settings.top, settings.dropout, settings.batch_norm)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        x0 = e.flatten(1)
        parts = [self.body(x0), self.cross(x0), self.linear(batch.fields), factorisation_machine(e)]
        return Output(self.mlp(torch.column_stack(parts)))
