"""Linear maps through our own kernel, which uses AVX-512 where PyTorch's BLAS may not."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from gmtctr.compiled import has_wide_registers
from gmtctr.nn.kernels.arrays import STRIP, array, empty, fits

_WORTHWHILE = 2**21  # multiply-adds


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """On AMD's CPUs, MKL has half the kernel's speed. The kernel has one thread."""
    covered = fits(x, len(weight)) and x.ndim == 2 and torch.get_num_threads() == 1
    if covered and len(x) * weight.numel() >= _WORTHWHILE and has_wide_registers():
        return _Linear.apply(x, weight, bias)
    return functional.linear(x, weight, bias)


def in_strips(matrix: np.ndarray) -> np.ndarray:
    """A copy, with columns of zeros up to a multiple of `STRIP`."""
    rows, width = matrix.shape
    out = empty(rows, width + -width % STRIP)
    out[:, :width], out[:, width:] = matrix, 0
    return out


def product(a: np.ndarray, b: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    """`a @ b + bias`, where `b` is in strips."""
    from gmtctr.nn.kernels.strips import multiply

    if a.shape[1] != len(b):
        raise ValueError(f"Expected {len(b)} inputs, not {a.shape[1]}.")
    out = empty(len(a), b.shape[1])
    if bias is not None:
        out[:] = bias
    multiply(out, a, b, bias is not None)
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        shift = None if bias is None else array(bias)
        return torch.from_numpy(product(array(x), in_strips(array(weight).T), shift))

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        (x, weight), given = map(array, context.saved_tensors), array(d_out)
        d_x = torch.from_numpy(product(given, in_strips(weight)))[:, : x.shape[1]]
        d_bias = d_out.sum(0) if context.needs_input_grad[2] else None
        return d_x, torch.from_numpy(product(x.T, given)).T, d_bias
