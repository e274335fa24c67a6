"""The attention kernel as a differentiable function, for CPU float32."""

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gmtctr.nn.kernels.arrays import empty
from gmtctr.nn.kernels.threads import in_shares

if TYPE_CHECKING:
    from gmtctr.nn.kernels.attention import Operands

LINK_KINDS = 16


def check_arguments(
    qkv: Tensor, offsets: Tensor, masks: Tensor | None, links: Tensor | None, bias: Tensor | None,
    lines: int | None = None,
) -> int:  # fmt: skip
    """Refuse arguments that do not fit together. Returns a length that no row exceeds.

    Each mask may have only its first `lines`.
    """
    if qkv.ndim != 4 or qkv.shape[1] != 3 or 0 in qkv.shape[2:]:
        raise ValueError(f"qkv must be (T, 3, H, d), not {tuple(qkv.shape)}.")
    if offsets.ndim != 1 or offsets.dtype != torch.int64 or len(offsets) == 0:
        raise ValueError("offsets must be a vector of B+1 int64.")
    rows, heads, square = len(offsets) - 1, qkv.shape[2], masks if masks is not None else links
    if offsets.is_cpu or square is None:
        bounds = offsets.cpu().numpy()
        if bounds[0] != 0 or bounds[-1] != len(qkv) or (bounds[1:] <= bounds[:-1]).any():
            raise ValueError(f"offsets must rise from 0 to {len(qkv)}, by at least one node a row.")
        longest = int(np.diff(bounds).max(initial=0))
    else:  # reading them would wait for the GPU
        longest = square.shape[-1]
    padded = max(longest, *square.shape[-1:], 0) if square is not None else longest
    if masks is not None:
        divisors = [count for count in range(1, heads + 1) if heads % count == 0]
        if masks.shape not in product([rows], divisors, [padded, lines], [padded]):
            raise ValueError(
                f"masks must be ({rows}, M, N, N), where M divides {heads} and N is at least "
                f"{longest}, not {tuple(masks.shape)}."
            )
    if (links is None) != (bias is None):
        raise ValueError("links and bias must be given together.")
    if links is not None and (links.shape != (rows, padded, padded) or links.dtype != torch.uint8):
        raise ValueError(
            f"links must be {(rows, padded, padded)} uint8, not {tuple(links.shape)} {links.dtype}."
        )
    if bias is not None and bias.shape != (heads, LINK_KINDS):
        raise ValueError(f"bias must be {(heads, LINK_KINDS)}, not {tuple(bias.shape)}.")
    return longest


def _flat(tensor: Tensor | None, dtype: torch.dtype = torch.float32) -> np.ndarray:
    tensor = torch.empty(0) if tensor is None else tensor.detach()
    return tensor.to(dtype).contiguous().numpy().reshape(-1)


def _run(kernel: Any, inputs: "Operands", longest: int, *arrays: np.ndarray) -> list[Any]:
    """Call `kernel` on every row, a share at a time, and collect what it returns."""
    from gmtctr.nn.kernels.attention import Buffers

    def work(first: int, last: int) -> Any:
        return kernel(inputs, Buffers.allocate(longest, inputs.width), first, last, *arrays)

    return in_shares(work, len(inputs.offsets) - 1, len(inputs.qkv) // 3 * longest)


def _inputs(scale: float, qkv: Tensor, offsets: Tensor, *graph: Tensor | None) -> "Operands":
    # Imported on first use, so that a model without attention does not wait for numba.
    from gmtctr.nn.kernels.attention import Operands

    masks, links, bias = graph
    square = masks if masks is not None else links
    return Operands(
        qkv=_flat(qkv),
        offsets=_flat(offsets, torch.int64),
        masks=_flat(masks),
        links=_flat(links, torch.uint8),
        bias=_flat(bias).reshape(-1, LINK_KINDS),
        heads=qkv.shape[2],
        width=qkv.shape[3],
        mask_count=0 if masks is None else masks.shape[1],
        padded=0 if square is None else square.shape[-1],
        scale=scale,
    )


class Attention(torch.autograd.Function):
    """`apply` takes the scale, then the qkv, offsets, masks, links and bias of the attention."""

    @staticmethod
    def forward(context: Any, scale: float, *tensors: Any) -> Tensor:
        from gmtctr.nn.kernels.attention import forward

        context.scale, context.longest = scale, check_arguments(*tensors)
        context.save_for_backward(*tensors)
        inputs = _inputs(scale, *tensors)
        mixed = empty(len(tensors[0]), inputs.heads * inputs.width)
        if any(met >> LINK_KINDS for met in _run(forward, inputs, context.longest, mixed.ravel())):
            raise ValueError(f"links must be below {LINK_KINDS}.")
        return torch.from_numpy(mixed)

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_mixed: Tensor) -> tuple[Tensor | None, ...]:
        from gmtctr.nn.kernels.attention import backward

        qkv, *_, bias = tensors = context.saved_tensors
        inputs, d_qkv = _inputs(context.scale, *tensors), empty(*qkv.shape)
        # Kept apart by row and summed here, so the order of the sum does not depend on threads.
        by_row = np.zeros((len(inputs.offsets) - 1, inputs.heads, LINK_KINDS), np.float32)
        _run(backward, inputs, context.longest, _flat(d_mixed), d_qkv.ravel(), by_row)
        d_bias = None if bias is None else torch.from_numpy(by_row.sum(axis=0))
        return None, torch.from_numpy(d_qkv), None, None, None, d_bias
