"""Which tensors the CPU's fused kernels take, and how they are handed over."""

import math

import numpy as np
import torch
from torch import Tensor

STRIP = 16  # the floats that a kernel takes at a time
_LARGE = 2**14  # floats


def fits(x: Tensor, *widths: int) -> bool:
    """Whether kernels can work on `x`, through matrices of these widths."""
    plain = not (torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling())
    return plain and x.is_cpu and x.dtype == torch.float32 and not any(w % STRIP for w in widths)


def array(tensor: Tensor, dtype: type | None = None) -> np.ndarray:
    """C-contiguous. It shares the tensor's memory if that is so already. No gradient flows."""
    return np.ascontiguousarray(tensor.numpy(), dtype)


def empty(*shape: int) -> np.ndarray:
    """A large one is from PyTorch, whose memory starts at a cache line, as then does each strip."""
    if math.prod(shape) < _LARGE:
        return np.empty(shape, np.float32)
    return torch.empty(shape, dtype=torch.float32, device="cpu").numpy()
