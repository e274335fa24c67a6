"""FGCNN (Liu et al., WWW 2019): convolutions generate new fields for an inner PNN.

Convolution runs along the fields, so the result depends on their order.
"""

from itertools import pairwise

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.errors import InputError
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.nn.mlp import HiddenSettings
from gmtctr.nn.products import Pairs, require_pairs


class FGCNNSettings(NetworkSettings, HiddenSettings):
    # Per stage. By default (6, 8), or just (6,) when the fields are too few to pool twice.
    channels: tuple[PositiveInt, ...] | None = None
    kernel: PositiveInt = 7
    pool: PositiveInt = 2
    new_maps: PositiveInt = 1  # new fields per pooled row of a stage
    hidden: tuple[PositiveInt, ...] = (128, 64)


class Stage(nn.Module):
    def __init__(self, before: int, channels: int, height: int, settings: FGCNNSettings) -> None:
        super().__init__()
        dim, kernel = settings.embedding.dim, settings.kernel
        self.pad = nn.ZeroPad2d((0, 0, (kernel - 1) // 2, kernel // 2))
        self.convolve = nn.Conv2d(before, channels, (kernel, 1))
        self.pool = nn.MaxPool2d((settings.pool, 1))
        self.recombine = nn.Linear(channels * height * dim, settings.new_maps * height * dim)

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """The pooled maps, (rows, channels, height, dim), and new fields, (rows, new, dim)."""
        pooled = self.pool(torch.tanh(self.convolve(self.pad(maps))))
        generated = torch.tanh(self.recombine(pooled.flatten(1)))
        return pooled, generated.unflatten(1, (-1, maps.shape[-1]))


@register("fgcnn", FGCNNSettings)
class FGCNN(Network):
    def __init__(self, settings: FGCNNSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        require_pairs(fields)
        channels = settings.channels
        if channels is None:
            channels = (6, 8) if fields >= settings.pool**2 else (6,)
        heights = [fields // settings.pool ** (stage + 1) for stage in range(len(channels))]
        if 0 in heights:
            key = "model.channels" if heights[0] else "model.pool"
            raise InputError(
                f"{key}: pooling by {settings.pool} leaves none of the {fields} fields at stage "
                f"{heights.index(0) + 1}. Use fewer stages or a smaller pool."
            )
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.image = FieldEmbedding(inputs.fields, settings.embedding)
        self.stages = nn.ModuleList(
            Stage(before, after, height, settings)
            for (before, after), height in zip(pairwise((1, *channels)), heights, strict=True)
        )
        total = fields + sum(heights) * settings.new_maps
        self.pairs = Pairs(total)
        self.mlp = settings.mlp(total * dim + self.pairs.count)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        maps = self.image(batch.fields).unsqueeze(1)
        parts = [self.embedding(batch.fields)]
        for stage in self.stages:
            maps, generated = stage(maps)
            parts.append(generated)
        e = torch.cat(parts, dim=1)
        return Output(self.mlp(torch.cat([e.flatten(1), self.pairs.inner(e)], dim=1)))
