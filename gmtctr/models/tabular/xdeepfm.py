"""xDeepFM (Lian et al., KDD 2018): a compressed interaction network (CIN) beside an MLP.

The CIN is the paper's, with no bias, activation or halving of its maps.
"""

from itertools import pairwise

import torch
from pydantic import PositiveInt
from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.errors import InputError
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding, FieldLinear
from gmtctr.nn.mlp import HiddenSettings


class XDeepFMSettings(NetworkSettings, HiddenSettings):
    maps: tuple[PositiveInt, ...] = (16, 16)  # per CIN layer


@register("xdeepfm", XDeepFMSettings)
class XDeepFM(Network):
    def __init__(self, settings: XDeepFMSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        if not settings.maps:
            raise InputError("model.maps: give at least one layer, or choose model=wide_deep.")
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.linear = FieldLinear(inputs.fields, settings.embedding)
        self.cin = nn.ModuleList(
            nn.Linear(before * fields, after, bias=False)
            for before, after in pairwise((fields, *settings.maps))
        )
        self.output = nn.Linear(sum(settings.maps), 1, bias=False)
        self.mlp = settings.mlp(fields * dim)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        x = first = e.mT.contiguous()  # (rows, dim, maps)
        sums = []
        for compress in self.cin:
            x = compress((x.unsqueeze(3) * first.unsqueeze(2)).flatten(2))
            sums.append(x.sum(1))
        cin = self.output(torch.cat(sums, dim=1)).squeeze(-1)
        return Output(self.linear(batch.fields) + cin + self.mlp(e.flatten(1)))
