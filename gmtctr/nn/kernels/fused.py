"""The kernels of a pre-norm Transformer layer as differentiable functions, for what `fits` allows.

They have no second derivative. Kernels are imported on first use, so that a model without such
a layer does not wait for them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from gmtctr.nn.kernels.arrays import STRIP, array, empty
from gmtctr.nn.kernels.operator import LINK_KINDS, check_arguments
from gmtctr.nn.kernels.threads import in_shares


def normed_linear(h: Tensor, norm: nn.LayerNorm, weight: Tensor) -> Tensor:
    """`linear(norm(h), weight)`"""
    _check_shapes((h, (len(h), len(norm.weight))), (weight, (len(weight), h.shape[1])))
    return _NormedLinear.apply(h, norm.weight, norm.bias, weight, norm.eps)


def residual_update(
    h: Tensor, z: Tensor, output: Tensor, norm: nn.LayerNorm, widen: Any, narrow: Any
) -> Tensor:
    """`m + narrow(relu(widen(norm(m))))`, where `m` is `h + linear(z, output)`."""
    _check_shapes((h, (len(z), len(norm.weight))), (output, (h.shape[1], z.shape[1])))
    weights = widen.weight, widen.bias, narrow.weight, narrow.bias
    return _Update.apply(norm.eps, h, z, output, norm.weight, norm.bias, *weights)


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
    check_arguments(h.new_empty(()).expand(len(h), 3, heads, 1), offsets, masks, links, bias)
    _check_shapes((probes, (len(masks), min(2 * heads, STRIP), h.shape[1])))
    if links.shape[1] < 2 or array(links[:, :2]).max(initial=0) >= LINK_KINDS:
        raise ValueError(f"links must be below {LINK_KINDS}, and cover two roots.")
    graph = offsets, masks.detach().float(), links
    return _RootAttention.apply(norm.eps, h, norm.weight, norm.bias, probes, *graph, bias)


def _check_shapes(*pairs: tuple[Tensor, tuple[int, ...]]) -> None:
    for tensor, shape in pairs:
        if tensor.shape != shape or shape[-1] % STRIP or tensor.dtype != torch.float32:
            raise ValueError(
                f"Expected {shape} float32 with a width that {STRIP} divides, "
                f"not {tuple(tensor.shape)} {tensor.dtype}."
            )


def _part(by_node: Sequence[np.ndarray], first: int, last: int) -> list[np.ndarray]:
    return [each[first:last] for each in by_node]


def _norm(gain: Tensor, shift: Tensor) -> np.ndarray:
    return np.array([array(gain), array(shift)])


def _zeros_like(*arrays: np.ndarray) -> list[np.ndarray]:
    return [np.zeros(each.shape, np.float32) for each in arrays]


def _summed(shares: Sequence[Sequence[np.ndarray]]) -> list[Tensor]:
    """Each gradient's sum over the shares of the rows, which is always made in the same order."""
    return [torch.from_numpy(sum(rest, first)) for first, *rest in zip(*shares, strict=True)]


class _NormedLinear(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, h: Tensor, gain: Tensor, shift: Tensor, weight: Tensor, epsilon: float
    ) -> Tensor:
        from gmtctr.nn.kernels import layer

        context.save_for_backward(h, gain, shift, weight)
        context.epsilon = epsilon
        x, out = array(h), empty(len(h), len(weight))
        weights = _norm(gain, shift), array(weight.T.contiguous())

        def work(first: int, last: int) -> None:
            room = layer.Normed.allocate(layer.BLOCK, x.shape[1], epsilon)
            layer.normed_linear(x[first:last], out[first:last], *weights, room)

        in_shares(work, len(x), len(x) * weight.numel())
        return torch.from_numpy(out)

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        from gmtctr.nn.kernels import layer

        h, gain, shift, weight = context.saved_tensors
        d_h, weights = empty(*h.shape), (_norm(gain, shift), array(weight))
        by_node = array(h), array(d_out), d_h

        def work(first: int, last: int) -> list[np.ndarray]:
            gradients = _zeros_like(*weights)
            room = layer.Normed.allocate(layer.BLOCK, d_h.shape[1], context.epsilon)
            arguments: list[Any] = [*_part(by_node, first, last), *weights, *gradients, room]
            layer.normed_linear_backward(*arguments)
            return gradients

        d_norm, d_weight = _summed(in_shares(work, len(h), len(h) * weight.numel()))
        return torch.from_numpy(d_h), *d_norm, d_weight, None


def update_weights(parameters: Sequence[Tensor], transposed: bool) -> list[np.ndarray]:
    """In the order of `layer.Update`."""
    laid_out = (p.T.contiguous() if transposed and p.ndim == 2 else p for p in parameters)
    output, gain, shift, widen, widen_bias, narrow, narrow_bias = map(array, laid_out)
    return [output, np.array([gain, shift]), widen, widen_bias[None], narrow, narrow_bias[None]]


class _Update(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, epsilon: float, h: Tensor, z: Tensor, *parameters: Tensor) -> Tensor:
        from gmtctr.nn.kernels import layer

        weights = layer.Update(*update_weights(parameters, transposed=True))
        middle, hidden, out = empty(*h.shape), empty(len(h), len(weights.narrow)), empty(*h.shape)
        by_node = array(h), array(z), middle, hidden, out

        def work(first: int, last: int) -> None:
            room = layer.Normed.allocate(layer.BLOCK, out.shape[1], epsilon)
            arguments: list[Any] = [*_part(by_node, first, last), weights, room]
            layer.update(*arguments)

        context.epsilon, context.cost = epsilon, len(h) * sum(each.size for each in weights)
        in_shares(work, len(h), context.cost)
        context.save_for_backward(z, *map(torch.from_numpy, (middle, hidden)), *parameters)
        return torch.from_numpy(out)

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        from gmtctr.nn.kernels import layer

        z, middle, hidden, *parameters = context.saved_tensors
        weights = layer.Update(*update_weights(parameters, transposed=False))
        d_h, d_z = empty(*middle.shape), empty(*z.shape)
        by_node = *map(array, (z, middle, hidden, d_out)), d_h, d_z

        def work(first: int, last: int) -> Sequence[np.ndarray]:
            gradients = layer.Update(*_zeros_like(*weights))
            room = layer.Normed.allocate(layer.BLOCK, d_h.shape[1], context.epsilon)
            d_hidden = empty(layer.BLOCK, len(weights.widen))
            arguments: list[Any] = [
                *_part(by_node, first, last),
                weights,
                gradients,
                room,
                d_hidden,
            ]
            layer.update_backward(*arguments)
            return gradients

        shares = in_shares(work, len(z), context.cost)
        output, norm, widen, widen_bias, narrow, narrow_bias = _summed(shares)
        of_parameters = output, *norm, widen, *widen_bias, narrow, *narrow_bias
        return None, torch.from_numpy(d_h), torch.from_numpy(d_z), *of_parameters


def _on_rows(kernel: Any, tensors: Sequence[Tensor], epsilon: float, *arrays: np.ndarray) -> Any:
    """Call a kernel of `roots` on every row. Gives each share's gradients of the norm and bias."""
    from gmtctr.nn.kernels import roots

    h, gain, shift, *others = tensors
    inputs = roots.Operands(array(h), _norm(gain, shift), *map(array, others))

    def work(first: int, last: int) -> list[np.ndarray]:
        room = roots.Buffers.allocate(inputs.links.shape[1], inputs.h.shape[1], epsilon)
        gradients = _zeros_like(inputs.norm, inputs.bias) if kernel is roots.backward else []
        kernel(inputs, room, first, last, *arrays, *gradients)
        return gradients

    return in_shares(work, len(inputs.probes), 2 * STRIP * h.numel())


class _RootAttention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, epsilon: float, *tensors: Tensor) -> Tensor:
        from gmtctr.nn.kernels import roots

        h, _, _, probes, *_ = tensors
        mixed, weights = empty(*probes.shape), h.new_empty(len(h), STRIP)
        _on_rows(roots.forward, (*tensors, weights), epsilon, mixed)
        context.save_for_backward(*tensors, weights)
        context.epsilon = epsilon
        return torch.from_numpy(mixed)

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_mixed: Tensor) -> tuple[Tensor | None, ...]:
        from gmtctr.nn.kernels import roots

        tensors = context.saved_tensors
        d_h, d_probes = empty(*tensors[0].shape), empty(*d_mixed.shape)
        shares = _on_rows(roots.backward, tensors, context.epsilon, array(d_mixed), d_h, d_probes)
        d_norm, d_bias = _summed(shares)
        of_graph = None, None, None
        return None, torch.from_numpy(d_h), *d_norm, torch.from_numpy(d_probes), *of_graph, d_bias
