"""A Transformer layer over packed neighbourhoods, whose heads are divided among masks."""

import torch
from torch import Tensor, nn

from gmtctr.nn.attention import LINK_KINDS, attention_weights, masked_attention


class MaskedLayer(nn.Module):
    """Post-norm, as published, or pre-norm. With `link_bias`, each kind of edge shifts a score."""

    def __init__(
        self,
        width: int,
        heads: int,
        inner: int,
        activation: nn.Module,
        dropout: float = 0.0,
        pre_norm: bool = False,
        link_bias: bool = False,
    ) -> None:
        super().__init__()
        self.heads, self.scale, self.pre_norm = heads, (width // heads) ** -0.5, pre_norm
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.output = nn.Linear(width, width, bias=False)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, inner), activation, nn.Linear(inner, width)
        )
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)
        self.bias = nn.Parameter(torch.zeros(heads, LINK_KINDS)) if link_bias else None

    def forward(
        self,
        h: Tensor,
        offsets: Tensor,
        masks: Tensor | None = None,
        links: Tensor | None = None,
        only: Tensor | None = None,
    ) -> Tensor:
        """(nodes, width); or just the nodes `only`, when nothing reads the others afterwards."""
        z = masked_attention(
            self._project(h),
            offsets,
            masks,
            scale=self.scale,
            links=self._used(links),
            bias=self.bias,
        )
        if only is not None:
            h, z = h.index_select(0, only), z.index_select(0, only)
        h = h + self.dropout(self.output(z))
        if self.pre_norm:
            return h + self.dropout(self.feed_forward(self.second_norm(h)))
        h = self.first_norm(h)
        return self.second_norm(h + self.dropout(self.feed_forward(h)))

    def weights(self, h: Tensor, offsets: Tensor, masks: Tensor, links: Tensor) -> Tensor:
        """(rows, heads, n, n)"""
        return attention_weights(
            self._project(h),
            offsets,
            masks,
            scale=self.scale,
            links=self._used(links),
            bias=self.bias,
        )

    def _project(self, h: Tensor) -> Tensor:
        return self.qkv(self.first_norm(h) if self.pre_norm else h).unflatten(
            1, (3, self.heads, -1)
        )

    def _used(self, links: Tensor | None) -> Tensor | None:
        return None if self.bias is None else links
