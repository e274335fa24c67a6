"""Self-attention over the fields of a row. `x` is (rows, fields, dim) throughout."""

import torch
from torch import Tensor, nn

from gmtctr.nn.attention import attention_weights, field_attention


class SelfAttention(nn.Module):
    """The heads' outputs side by side, with no biases and no output projection."""

    def __init__(self, dim: int, heads: int, head_dim: int, scale: bool) -> None:
        super().__init__()
        self.qkv = nn.Linear(dim, 3 * heads * head_dim, bias=False)
        self.shape = (3, heads, head_dim)
        self.scale = head_dim**-0.5 if scale else 1.0

    def forward(self, x: Tensor) -> Tensor:
        return field_attention(self.qkv(x).unflatten(-1, self.shape), scale=self.scale)

    def weights(self, x: Tensor) -> Tensor:
        """(rows, heads, fields, fields attended to)"""
        rows, fields, _ = x.shape
        qkv = self.qkv(x.flatten(0, 1)).unflatten(-1, self.shape)
        offsets = torch.arange(rows + 1, device=x.device) * fields
        return attention_weights(qkv, offsets, scale=self.scale)


class InteractingLayer(nn.Module):
    """AutoInt's layer: ReLU(attention + W_Res x), of width `heads * head_dim`."""

    def __init__(
        self,
        dim: int,
        heads: int,
        head_dim: int,
        *,
        scale: bool,
        residual: bool = True,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        self.attention = SelfAttention(dim, heads, head_dim, scale)
        self.residual = nn.Linear(dim, heads * head_dim, bias=False) if residual else None
        self.norm = nn.LayerNorm(heads * head_dim) if layer_norm else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        mixed = self.attention(x)
        if self.residual is not None:
            mixed = mixed + self.residual(x)
        return self.norm(torch.relu(mixed))
