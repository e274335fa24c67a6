"""A Transformer layer over packed neighbourhoods, whose heads are divided among masks."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gmtctr.nn.attention import LINK_KINDS, attention_weights, masked_attention
from gmtctr.nn.dropout import QuickDropout
from gmtctr.nn.kernels import fused
from gmtctr.nn.kernels.arrays import STRIP, fits
from gmtctr.nn.linear import Linear, linear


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
        self.feed_forward = nn.Sequential(Linear(width, inner), activation, Linear(inner, width))
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = QuickDropout(dropout)
        self.bias = nn.Parameter(torch.zeros(heads, LINK_KINDS)) if link_bias else None

    def forward(
        self,
        h: Tensor,
        offsets: Tensor,
        masks: Tensor | None = None,
        links: Tensor | None = None,
    ) -> Tensor:
        """(nodes, width)"""
        z = self._attend(masked_attention, h, offsets, masks, links)
        return self._update(h, z, self.output.weight)

    def at_roots(self, h: Tensor, offsets: Tensor, masks: Tensor, links: Tensor) -> Tensor:
        """What `forward` gives for the first two nodes of each row: (rows * 2, width).

        With so few queries, it is cheaper to carry them through the maps of keys and values than
        to map every node.
        """
        width, starts = h.shape[1], offsets[:-1]
        at_roots = h.index_select(0, torch.stack([starts, starts + 1], dim=1).flatten())
        probing, output = self.root_maps()
        probes = self._project(at_roots, probing).view(len(masks), 2 * self.heads, width)
        if self.fuses(h):
            mixed = fused.root_attention(
                h, self.first_norm, probes, offsets, masks, links, self.bias
            )
        else:
            mixed = self._mix(h, probes, offsets, masks, links)
        return self._update(at_roots, mixed.view(len(at_roots), -1), output)

    def root_maps(self) -> tuple[Tensor, Tensor]:
        """The weights from a root to its heads' probes, and from what those mix to its update."""
        width = self.qkv.in_features
        query, key, value = self.qkv.weight.view(3, self.heads, -1, width)
        probing = (key.transpose(1, 2) @ (query * self.scale)).flatten(0, 1)
        output = self.output.weight.view(width, self.heads, -1).transpose(0, 1) @ value
        return probing, output.transpose(0, 1).flatten(1)

    def _mix(
        self, h: Tensor, probes: Tensor, offsets: Tensor, masks: Tensor, links: Tensor
    ) -> Tensor:
        """For each probe, the mean of its row's nodes under its attention. Shaped like `probes`."""
        rows, n, width = len(masks), masks.shape[-1], h.shape[1]
        slots = offsets[:-1, None] + torch.arange(n, device=h.device)
        real = slots < offsets[1:, None]
        x = self.first_norm(h) if self.pre_norm else h
        x = x.index_select(0, (slots * real).flatten()).view(rows, n, width)
        scores = probes @ x.transpose(1, 2)
        masks = masks[:, :, :2].transpose(1, 2) * real[:, None, None]
        masks = masks.repeat_interleave(self.heads // masks.shape[2], dim=2)
        scores = scores.view(masks.shape) * masks  # (rows, roots, heads, n)
        if self.bias is not None:
            shifts = self.bias.T.index_select(0, links[:, :2].flatten().long())
            scores = scores + shifts.view(rows, 2, n, -1).transpose(2, 3)
        live = (masks != 0).any(dim=3, keepdim=True)
        weights = scores.masked_fill(live & (masks == 0), -torch.inf).softmax(dim=3) * live
        return weights.flatten(1, 2) @ x

    def fuses(self, h: Tensor) -> bool:
        """Whether the CPU's kernels cover `at_roots`. Otherwise PyTorch's operations are used."""
        return self.pre_norm and 2 * self.heads <= STRIP and fits(h, self.qkv.in_features)

    def _project(self, h: Tensor, weight: Tensor) -> Tensor:
        return linear(self.first_norm(h) if self.pre_norm else h, weight)

    def _update(self, h: Tensor, z: Tensor, output: Tensor) -> Tensor:
        h = h + self.dropout(linear(z, output))
        if self.pre_norm:
            return h + self.dropout(self.feed_forward(self.second_norm(h)))
        h = self.first_norm(h)
        return self.second_norm(h + self.dropout(self.feed_forward(h)))

    def weights(self, h: Tensor, offsets: Tensor, masks: Tensor, links: Tensor) -> Tensor:
        """(rows, heads, n, n)"""
        return self._attend(attention_weights, h, offsets, masks, links)

    def _attend(
        self,
        form: Callable[..., Tensor],
        h: Tensor,
        offsets: Tensor,
        masks: Tensor | None,
        links: Tensor | None,
    ) -> Tensor:
        qkv = self._project(h, self.qkv.weight).unflatten(1, (3, self.heads, -1))
        links = None if self.bias is None else links
        return form(qkv, offsets, masks, scale=self.scale, links=links, bias=self.bias)
