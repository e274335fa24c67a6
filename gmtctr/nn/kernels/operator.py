"""The attention kernel as a PyTorch operator, `torch.ops.gmtctr.attention`, for CPU float32."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gmtctr.nn.kernels.threads import in_shares

if TYPE_CHECKING:
    from gmtctr.nn.kernels.attention import Operands

LINK_KINDS = 16

# torch.library.custom_op is shorter, but its first call spends seconds importing torch._dynamo.
_ARGUMENTS = "Tensor qkv, Tensor offsets, Tensor? masks, Tensor? links, Tensor? bias, float scale"
torch.library.define("gmtctr::attention", f"({_ARGUMENTS}) -> Tensor")
torch.library.define(
    "gmtctr::attention_backward", f"(Tensor d_mixed, {_ARGUMENTS}) -> (Tensor, Tensor)"
)


def check_arguments(
    qkv: Tensor, offsets: Tensor, masks: Tensor | None, links: Tensor | None, bias: Tensor | None
) -> int:
    """Refuse arguments that do not fit together. Returns a length that no row exceeds."""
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
        if masks.shape not in [(rows, count, padded, padded) for count in divisors]:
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


def _inputs(
    qkv: Tensor,
    offsets: Tensor,
    masks: Tensor | None,
    links: Tensor | None,
    bias: Tensor | None,
    scale: float,
) -> "Operands":
    from gmtctr.nn.kernels.attention import Operands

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


def _run(kernel: Any, inputs: "Operands", longest: int, *arrays: np.ndarray) -> list[Any]:
    """Call `kernel` on every row, a share at a time, and collect what it returns."""
    from gmtctr.nn.kernels.attention import Buffers

    def work(first: int, last: int) -> Any:
        return kernel(inputs, Buffers.allocate(longest, inputs.width), first, last, *arrays)

    return in_shares(work, len(inputs.offsets) - 1, len(inputs.qkv) // 3 * longest)


def _forward(
    qkv: Tensor,
    offsets: Tensor,
    masks: Tensor | None,
    links: Tensor | None,
    bias: Tensor | None,
    scale: float,
) -> Tensor:
    # Imported on first use, so that a model without attention does not wait for numba.
    from gmtctr.nn.kernels.attention import forward

    longest = check_arguments(qkv, offsets, masks, links, bias)
    mixed = torch.empty(len(qkv), qkv.shape[2] * qkv.shape[3], dtype=torch.float32, device="cpu")
    inputs = _inputs(qkv, offsets, masks, links, bias, scale)
    if any(kinds >> LINK_KINDS for kinds in _run(forward, inputs, longest, _flat(mixed))):
        raise ValueError(f"links must be below {LINK_KINDS}.")
    return mixed


def _backward(
    d_mixed: Tensor,
    qkv: Tensor,
    offsets: Tensor,
    masks: Tensor | None,
    links: Tensor | None,
    bias: Tensor | None,
    scale: float,
) -> tuple[Tensor, Tensor]:
    from gmtctr.nn.kernels.attention import backward

    longest = check_arguments(qkv, offsets, masks, links, bias)
    if d_mixed.numel() * 3 != qkv.numel():
        raise ValueError(f"d_mixed must be (T, H*d), not {tuple(d_mixed.shape)}.")
    d_qkv = torch.empty(qkv.shape, dtype=torch.float32, device="cpu")
    # Kept apart by row and summed here, so that the order of the sum does not depend on threads.
    d_bias = np.zeros((len(offsets) - 1, qkv.shape[2], LINK_KINDS), np.float32)
    inputs = _inputs(qkv, offsets, masks, links, bias, scale)
    _run(backward, inputs, longest, _flat(d_mixed), _flat(d_qkv), d_bias)
    return d_qkv, torch.from_numpy(d_bias.sum(axis=0))


def _forward_shape(qkv: Tensor, *others: Any) -> Tensor:
    return qkv.new_empty(qkv.shape[0], qkv.shape[2] * qkv.shape[3])


def _backward_shapes(d_mixed: Tensor, qkv: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    return qkv.new_empty(qkv.shape), qkv.new_empty(qkv.shape[2], LINK_KINDS)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.scale = inputs
    ctx.save_for_backward(*tensors)


@torch.autograd.function.once_differentiable
def _differentiate(ctx: Any, d_mixed: Tensor) -> tuple[Tensor | None, ...]:
    *others, bias = ctx.saved_tensors
    d_qkv, d_bias = torch.ops.gmtctr.attention_backward(d_mixed, *others, bias, ctx.scale)
    return d_qkv, None, None, None, None if bias is None else d_bias, None


torch.library.impl("gmtctr::attention", "cpu", _forward)
torch.library.impl("gmtctr::attention_backward", "cpu", _backward)
torch.library.register_fake("gmtctr::attention", _forward_shape)
torch.library.register_fake("gmtctr::attention_backward", _backward_shapes)
torch.library.register_autograd("gmtctr::attention", _differentiate, setup_context=_save)
