"""AutoInt and AutoInt+ (Song et al., CIKM 2019): stacked self-attention over the fields.

The defaults are the paper's equations. The authors' code also scales the scores and normalises
each layer's output: those are `scale` and `layer_norm`.
"""

from typing import cast

from pydantic import NonNegativeInt, PositiveInt
from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.nn.interacting import InteractingLayer
from gmtctr.nn.mlp import HiddenSettings


class AutoIntSettings(NetworkSettings, HiddenSettings):
    layers: NonNegativeInt = 2
    heads: PositiveInt = 2
    head_dim: PositiveInt = 16
    residual: bool = True
    scale: bool = False
    layer_norm: bool = False
    hidden: tuple[PositiveInt, ...] = ()  # any widths here add the MLP of AutoInt+


@register("autoint", AutoIntSettings)
class AutoInt(Network):
    def __init__(self, settings: AutoIntSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        widths = [dim] + [settings.heads * settings.head_dim] * settings.layers
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.layers = nn.ModuleList(
            InteractingLayer(
                width,
                settings.heads,
                settings.head_dim,
                scale=settings.scale,
                residual=settings.residual,
                layer_norm=settings.layer_norm,
            )
            for width in widths[:-1]
        )
        self.output = nn.Linear(fields * widths[-1], 1)
        self.mlp = settings.mlp(fields * dim) if settings.hidden else None

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        """Explains with `layer_1`, `layer_2`, ...: (rows, heads, fields, fields attended to)."""
        x = e = self.embedding(batch.fields)
        attention = {}
        for number, layer in enumerate(self.layers, start=1):
            if explain:
                attention[f"layer_{number}"] = cast(InteractingLayer, layer).attention.weights(x)
            x = layer(x)
        logits = self.output(x.flatten(1)).squeeze(-1)
        if self.mlp is not None:
            logits = logits + self.mlp(e.flatten(1))
        return Output(logits, attention=attention)
