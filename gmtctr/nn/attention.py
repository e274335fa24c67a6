"""Multi-head attention within each row of a batch, under masks that multiply the scores."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from gmtctr.nn.kernels.operator import LINK_KINDS, Attention, check_arguments

__all__ = [
    "LINK_KINDS",
    "attention_weights",
    "field_attention",
    "masked_attention",
    "plain_attention",
    "using_flex",
]

_FLEX = ContextVar("flex", default=False)
_FLEX_WIDTH = 16  # the narrowest head that FlexAttention's kernels take


@contextmanager
def using_flex(wanted: bool) -> Iterator[None]:
    """Meanwhile, `masked_attention` on CUDA goes through FlexAttention, if `wanted`."""
    token = _FLEX.set(wanted)
    try:
        yield
    finally:
        _FLEX.reset(token)


def masked_attention(
    qkv: Tensor,
    offsets: Tensor,
    masks: Tensor | None = None,
    *,
    scale: float,
    links: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """Attend among the nodes of each row, and return the heads side by side: (T, H*d).

    The score of key j for query i is `M_ij * scale * q_i.k_j + bias[h, links[b, i, j]]`. A key
    with `M_ij == 0` has weight 0, and a query left with no key gives zeros. Float32 and bfloat16 on
    the CPU go through the fused kernel, which has no second derivative.

    Args:
        qkv: (T, 3, H, d), the nodes of all rows end to end, without padding.
        offsets: (B+1,) int64; row b owns nodes `offsets[b]:offsets[b+1]`.
        masks: (B, M, N, N), each shared by H/M consecutive heads; None is the complete mask.
            Entries beyond a row's nodes are ignored. No gradient flows to them.
        scale: the factor on the dot products.
        links: (B, N, N) uint8, below 16: the kind of link between two nodes.
        bias: (H, 16), what each kind of link adds to a score. Given together with `links`.
    """
    if qkv.is_cpu and qkv.dtype in (torch.float32, torch.bfloat16):
        masks = None if masks is None else masks.detach().float()
        bias = None if bias is None else bias.float()
        mixed = Attention.apply(scale, qkv.float(), offsets, masks, links, bias)
        return mixed.to(qkv.dtype)
    form = flex_attention if qkv.is_cuda and _FLEX.get() else plain_attention
    return form(qkv, offsets, masks, scale=scale, links=links, bias=bias)


def field_attention(qkv: Tensor, *, scale: float) -> Tensor:
    """Attend among all m fields of each row: (B, m, 3, H, d) to (B, m, H*d)."""
    if qkv.is_cuda or torch.compiler.is_exporting():  # neither has the CPU's kernel
        queries, keys, values = qkv.permute(2, 0, 3, 1, 4).unbind()
        mixed = functional.scaled_dot_product_attention(queries, keys, values, scale=scale)
        return mixed.transpose(1, 2).flatten(2)
    rows, fields = qkv.shape[:2]
    offsets = torch.arange(rows + 1, device=qkv.device) * fields
    return masked_attention(qkv.flatten(0, 1), offsets, scale=scale).unflatten(0, (rows, fields))


def plain_attention(
    qkv: Tensor,
    offsets: Tensor,
    masks: Tensor | None = None,
    *,
    scale: float,
    links: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """`masked_attention` in PyTorch's own operations: the reference, for any dtype and device."""
    real = _real_nodes(qkv, offsets, masks, links, bias)
    slots = _slots(qkv, real)
    queries, keys, values = _pad(qkv, real, slots)
    weights, live = _softmax(queries * scale, keys, real, masks, links, bias)
    mixed = (weights @ values * live).transpose(1, 2).flatten(2).flatten(0, 1)
    return mixed if len(slots) == len(mixed) else mixed.index_select(0, slots)


def flex_attention(
    qkv: Tensor,
    offsets: Tensor,
    masks: Tensor | None = None,
    *,
    scale: float,
    links: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """`masked_attention` through PyTorch's FlexAttention. On the CPU it has no gradient."""
    real = _real_nodes(qkv, offsets, masks, links, bias)
    slots, (_, _, heads, width) = _slots(qkv, real), qkv.shape
    wide = functional.pad(qkv, (0, max(_FLEX_WIDTH - width, 0)))
    pairs = real[:, :, None] & real[:, None, :]
    factors = torch.where(pairs[:, None], 1.0 if masks is None else masks.detach(), 0)
    sharing, kinds = heads // factors.shape[1], None if links is None else (links * pairs).int()

    def modify(score: Tensor, row: Tensor, head: Tensor, i: Tensor, j: Tensor) -> Tensor:
        factor = factors[row, head // sharing, i, j]
        shift = 0 if kinds is None or bias is None else bias[head, kinds[row, i, j]]
        return torch.where(factor != 0, score * factor + shift, -torch.inf)

    mixed = _flex(qkv.is_cuda)(*_pad(wide, real, slots), modify, scale=scale)[..., :width]
    return mixed.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, slots)


@cache
def _flex(fused: bool) -> Callable[..., Tensor]:
    from torch.nn.attention import flex_attention as flex

    form: Callable[..., Tensor] = flex.flex_attention
    return torch.compile(form, dynamic=True) if fused else form


def attention_weights(
    qkv: Tensor,
    offsets: Tensor,
    masks: Tensor | None = None,
    *,
    scale: float,
    links: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """The weights (B, H, N, N) that `masked_attention` gives, with zeros beyond a row's nodes."""
    real = _real_nodes(qkv, offsets, masks, links, bias)
    queries, keys, _ = _pad(qkv, real, _slots(qkv, real))
    weights, live = _softmax(queries * scale, keys, real, masks, links, bias)
    return weights * live


def _real_nodes(
    qkv: Tensor, offsets: Tensor, masks: Tensor | None, links: Tensor | None, bias: Tensor | None
) -> Tensor:
    """Which places (B, N) of the padded layout hold a node."""
    longest = check_arguments(qkv, offsets, masks, links, bias)
    square = masks if masks is not None else links
    padded = longest if square is None else square.shape[-1]
    return torch.arange(padded, device=offsets.device) < offsets.diff()[:, None]


def _slots(qkv: Tensor, real: Tensor) -> Tensor:
    """The place of each node in the padded layout. Giving their number spares a wait for a GPU."""
    return torch.nonzero_static(real.flatten(), size=len(qkv)).squeeze(1)


def _pad(qkv: Tensor, real: Tensor, slots: Tensor) -> tuple[Tensor, ...]:
    """Queries, keys and values, each (B, H, N, d)."""
    if len(qkv) != real.numel():
        qkv = qkv.new_zeros(real.numel(), *qkv.shape[1:]).index_copy_(0, slots, qkv)
    return tuple(part.transpose(1, 2) for part in qkv.unflatten(0, real.shape).unbind(2))


def _softmax(
    queries: Tensor,
    keys: Tensor,
    real: Tensor,
    masks: Tensor | None,
    links: Tensor | None,
    bias: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Weights (B, H, N, N), and which queries (B, H or 1, N, 1) have a key and so count."""
    heads = queries.shape[1]
    scores = queries @ keys.transpose(2, 3)
    pairs = real[:, :, None] & real[:, None, :]
    allowed = pairs[:, None]
    if masks is not None:
        masks = torch.where(allowed, masks.detach().to(scores.dtype), 0)
        if masks.shape[1] not in (1, heads):
            masks = masks.repeat_interleave(heads // masks.shape[1], dim=1)
        scores = scores * masks
        allowed = masks != 0
    if links is not None and bias is not None:
        kinds = (links * pairs).long().flatten().expand(heads, -1)
        # Cast last: each cell's gradient sums far too many terms for bfloat16.
        added = bias.gather(1, kinds).to(scores.dtype).unflatten(1, links.shape)
        scores = scores + added.transpose(0, 1)
    live = allowed.any(dim=3, keepdim=True)
    if masks is not None or not (real.is_cpu and real.all()):
        # A query with no key keeps its scores, since a softmax over -inf alone is NaN.
        scores = scores.masked_fill(live & ~allowed, -torch.inf)
    return scores.softmax(dim=3), live
