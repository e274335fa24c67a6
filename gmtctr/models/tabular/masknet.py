"""MaskNet (Wang et al., DLP-KDD 2021): hidden layers under masks computed from the row itself."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.dropout import QuickDropout
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.nn.mlp import MLP, HiddenSettings


class MaskNetSettings(NetworkSettings, HiddenSettings):
    structure: Literal["parallel", "serial"] = "parallel"
    blocks: PositiveInt = 3
    block_dim: PositiveInt = 64
    mask_dim: PositiveInt = 64  # the hidden width of the network that makes a mask
    hidden: tuple[PositiveInt, ...] = (64,)  # after parallel blocks; serial ones have no MLP


class MaskBlock(nn.Module):
    def __init__(self, row_width: int, width: int, settings: MaskNetSettings) -> None:
        super().__init__()
        inner = settings.mask_dim
        self.mask = nn.Sequential(nn.Linear(row_width, inner), nn.ReLU(), nn.Linear(inner, width))
        self.project = nn.Linear(width, settings.block_dim, bias=False)
        self.norm = nn.LayerNorm(settings.block_dim)
        self.dropout = QuickDropout(settings.dropout)

    def forward(self, x0: Tensor, v: Tensor) -> Tensor:
        return self.dropout(torch.relu(self.norm(self.project(self.mask(x0) * v))))


@register("masknet", MaskNetSettings)
class MaskNet(Network):
    def __init__(self, settings: MaskNetSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        self.serial = settings.structure == "serial"
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.gain = nn.Parameter(torch.ones(fields, dim))  # each field has its own LayerNorm
        self.shift = nn.Parameter(torch.zeros(fields, dim))
        width = fields * dim
        self.blocks = nn.ModuleList(
            MaskBlock(width, settings.block_dim if self.serial and index else width, settings)
            for index in range(settings.blocks)
        )
        top = settings.block_dim
        self.mlp = MLP(top, ()) if self.serial else settings.mlp(settings.blocks * top)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        x0 = e.flatten(1)
        v = (functional.layer_norm(e, e.shape[-1:]) * self.gain + self.shift).flatten(1)
        if self.serial:
            for block in self.blocks:
                v = block(x0, v)
        else:
            v = torch.cat([block(x0, v) for block in self.blocks], dim=1)
        return Output(self.mlp(v))
