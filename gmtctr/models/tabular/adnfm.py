"""AdnFM (Wang et al., 2020): DeepFM with attention over all of its hidden layers.

A reconstruction from an outline of the model.
"""

from itertools import pairwise

import torch
from pydantic import PositiveInt, field_validator
from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding, FieldLinear
from gmtctr.nn.mlp import HiddenSettings
from gmtctr.nn.pooling import AttentionPooling
from gmtctr.nn.products import factorisation_machine


class AdnFMSettings(NetworkSettings, HiddenSettings):
    hidden: tuple[PositiveInt, ...] = (128, 128, 128)
    attention_dim: PositiveInt = 32

    @field_validator("hidden")
    @classmethod
    def _require_one_width(cls, hidden: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(hidden)) != 1:
            raise ValueError(f"the layers are averaged, so give equal widths, not {list(hidden)}.")
        return hidden


@register("adnfm", AdnFMSettings)
class AdnFM(Network):
    def __init__(self, settings: AdnFMSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        widths = (len(inputs.fields) * settings.embedding.dim, *settings.hidden)
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.linear = FieldLinear(inputs.fields, settings.embedding)
        self.layers = nn.ModuleList(settings.body(a, [b]) for a, b in pairwise(widths))
        self.pool = AttentionPooling(widths[-1], settings.attention_dim)
        self.output = nn.Linear(widths[-1], 1, bias=False)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        states = [e.flatten(1)]
        for layer in self.layers:
            states.append(layer(states[-1]))
        pooled, _ = self.pool(torch.stack(states[1:], dim=1))
        deep = self.output(pooled).squeeze(-1)
        return Output(self.linear(batch.fields) + factorisation_machine(e) + deep)
