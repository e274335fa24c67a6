"""HoAFM (Tao et al., 2020): high-order interactions under trainable bit-wise weights.

This is the form of the authors' code, in which the weights do not depend on the input.
"""

import torch
from pydantic import PositiveInt
from torch import nn
from torch.nn import functional

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.models.tabular.fm import FM
from gmtctr.nn.dropout import QuickDropout
from gmtctr.nn.mlp import BatchNorm
from gmtctr.nn.products import BitwiseMixing
from gmtctr.settings import Dropout


class HoAFMSettings(NetworkSettings):
    layers: PositiveInt = 2  # layer l holds interactions of order l + 1
    dropout: Dropout = 0.1
    batch_norm: bool = False


@register("hoafm", HoAFMSettings)
class HoAFM(FM):
    def __init__(self, settings: HoAFMSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        layers = range(settings.layers)
        self.mixings = nn.ModuleList(BitwiseMixing(fields, 1, dim, normalise=True) for _ in layers)
        self.norm = BatchNorm(settings.layers * dim) if settings.batch_norm else nn.Identity()
        self.dropout = QuickDropout(settings.dropout)
        self.output = nn.Linear(settings.layers * dim, 1, bias=False)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        h = e = self.embedding(batch.fields).permute(2, 1, 0).contiguous()  # (dim, fields, rows)
        sums = []
        for mixing in self.mixings:
            t = e * mixing(h).squeeze(1)
            sums.append(t.sum(1).T)
            if len(sums) < len(self.mixings):
                h = self.dropout(functional.leaky_relu(t, 0.2))
        pooled = self.dropout(self.norm(torch.cat(sums, dim=1)))
        return Output(self.linear(batch.fields) + self.output(pooled).squeeze(-1))
