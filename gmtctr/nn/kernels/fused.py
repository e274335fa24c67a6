"""The attention of each row's roots as a differentiable function, for what `fits` allows.

It has no second derivative. Its kernels are imported on first use, so that a model without it
does not wait for them.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from gmtctr.nn.kernels.arrays import STRIP, array, empty, fits
from gmtctr.nn.kernels.operator import LINK_KINDS, check_arguments
from gmtctr.nn.kernels.threads import in_shares

if TYPE_CHECKING:
    from gmtctr.nn.kernels.roots import Operands


def root_attention(
    h: Tensor,
    norm: nn.LayerNorm,
    probes: Tensor,
    offsets: Tensor,
    masks: Tensor,
    links: Tensor,
    bias: Tensor | None,
) -> Tensor:
    """For each probe, the mean of its row of `norm(h)` under its attention.

    `probes` and the result are (rows, 2 * heads, width), for at most 8 heads. A probe's product
    with a node is its score before the mask. The other arguments are those of `masked_attention`.
    """
    heads = probes.shape[1] // 2
    bias = h.new_zeros(heads, LINK_KINDS) if bias is None else bias
    check_arguments(h.new_empty(()).expand(len(h), 3, heads, 1), offsets, masks, links, bias, 2)
    shape = (len(masks), min(2 * heads, STRIP), len(norm.weight))
    if probes.shape != shape or h.shape[1] != shape[2] or not fits(probes, shape[2]):
        raise ValueError(f"probes must be {shape} float32, as wide as h and a multiple of {STRIP}.")
    if links.shape[1] < 2 or array(links[:, :2]).max(initial=0) >= LINK_KINDS:
        raise ValueError(f"links must be below {LINK_KINDS}, and cover two roots.")
    tensors = h, norm.weight, norm.bias, probes, offsets, masks.detach().float(), links, bias
    return _RootAttention.apply(norm.eps, *tensors)


def _operands(h: Tensor, gain: Tensor, shift: Tensor, *others: Tensor) -> "Operands":
    from gmtctr.nn.kernels.roots import Operands

    return Operands(array(h), np.array([array(gain), array(shift)]), *map(array, others))


def _on_rows(kernel: Any, inputs: "Operands", epsilon: float, *arrays: np.ndarray) -> Any:
    """Call a kernel of `roots` on every row. Gives each share's gradients of the norm and bias."""
    from gmtctr.nn.kernels import roots

    def work(first: int, last: int) -> list[np.ndarray]:
        room = roots.Buffers.allocate(inputs.links.shape[1], inputs.h.shape[1], epsilon)
        trained = (inputs.norm, inputs.bias) if kernel is roots.backward else ()
        gradients = [np.zeros_like(each) for each in trained]
        kernel(inputs, room, first, last, *arrays, *gradients)
        return gradients

    return in_shares(work, len(inputs.probes), 2 * STRIP * inputs.h.size)


def attend(inputs: "Operands", epsilon: float) -> np.ndarray:
    """The result of `root_attention`, for operands that are known to fit together."""
    from gmtctr.nn.kernels import roots

    _on_rows(roots.forward, inputs, epsilon, mixed := empty(*inputs.probes.shape))
    return mixed


class _RootAttention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, epsilon: float, *tensors: Tensor) -> Tensor:
        weights = tensors[0].new_empty(len(tensors[0]), STRIP)
        mixed = attend(_operands(*tensors, weights), epsilon)
        context.save_for_backward(*tensors, weights)
        context.epsilon = epsilon
        return torch.from_numpy(mixed)

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_mixed: Tensor) -> tuple[Tensor | None, ...]:
        from gmtctr.nn.kernels import roots

        tensors = context.saved_tensors
        d_h, d_probes = empty(*tensors[0].shape), empty(*d_mixed.shape)
        gradients = array(d_mixed), d_h, d_probes
        shares = _on_rows(roots.backward, _operands(*tensors), context.epsilon, *gradients)
        d_norm, d_bias = (
            torch.from_numpy(np.sum(parts, axis=0)) for parts in zip(*shares, strict=True)
        )
        of_graph = None, None, None
        return None, torch.from_numpy(d_h), *d_norm, torch.from_numpy(d_probes), *of_graph, d_bias
