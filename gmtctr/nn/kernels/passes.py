"""Kernels that make one pass over memory where PyTorch's operations make several."""

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.nn.kernels import strips
from gmtctr.nn.kernels.arrays import STRIP
from gmtctr.nn.kernels.strips import full, get, put


@kernel
def add_rows(table: np.ndarray, index: np.ndarray, rows: np.ndarray) -> None:
    """`table[index[i]] += rows[i]` for each i. Every index must lie within the table."""
    width = table.shape[1]
    whole = width - width % STRIP
    for i in range(len(index)):
        for c in range(0, whole, STRIP):
            strips.add(table, index[i], c, get(rows, i, c))
        for c in range(np.uint64(whole), np.uint64(width)):  # unsigned, so it never wraps around
            table[np.uint64(index[i]), c] += rows[i, c]


@kernel
def relu_dropout(
    x: np.ndarray, draws: np.ndarray, least: int, scale: float, out: np.ndarray
) -> None:
    """All flat. An entry is dropped if its draw is below `least`."""
    zero, factor = np.float32(0), np.float32(scale)
    for i in range(len(x)):
        out[i] = (zero if x[i] <= zero else x[i]) * (zero if draws[i] < least else factor)


@kernel
def relu_dropout_backward(
    out: np.ndarray, d_out: np.ndarray, scale: float, d_x: np.ndarray
) -> None:
    zero, factor = np.float32(0), np.float32(scale)
    for i in range(len(out)):
        d_x[i] = d_out[i] * (zero if out[i] == zero else factor)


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
