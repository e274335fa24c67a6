"""Kernels that make one pass over memory where PyTorch's operations make several."""

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.nn.kernels.arrays import STRIP
from gmtctr.nn.kernels.strips import full, get, put


@kernel
def bi_interaction(e: np.ndarray, sums: np.ndarray, out: np.ndarray) -> None:
    """`e` is (rows, fields * dim). The others are (rows, dim)."""
    dim = out.shape[1]
    for i in range(len(e)):
        for c in range(0, dim, STRIP):
            total, squares = full(0), full(0)
            for at in range(c, e.shape[1], dim):
                value = get(e, i, at)
                total, squares = total + value, squares + value * value
            put(sums, i, c, total)
            put(out, i, c, (total * total - squares) * full(0.5))


@kernel
def bi_interaction_backward(
    e: np.ndarray, sums: np.ndarray, d_out: np.ndarray, d_e: np.ndarray
) -> None:
    dim = sums.shape[1]
    for i in range(len(e)):
        for c in range(0, dim, STRIP):
            total, given = get(sums, i, c), get(d_out, i, c)
            for at in range(c, e.shape[1], dim):
                put(d_e, i, at, (total - get(e, i, at)) * given)
