"""Layer normalisation of one row's nodes, forward and backward, for the kernels of `roots`.

`norm` has the gains in its first row and the shifts in its second. Its gradient is added to.
"""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.nn.kernels import strips
from gmtctr.nn.kernels.arrays import STRIP
from gmtctr.nn.kernels.strips import add, full, get, put


class Normed(NamedTuple):
    """One thread's room for the layer norm of a row's nodes."""

    unit: np.ndarray  # with mean 0 and variance 1
    x: np.ndarray  # after the gains and shifts
    d_x: np.ndarray
    scales: np.ndarray  # (nodes,): one over each standard deviation
    epsilon: np.float32

    @classmethod
    def allocate(cls, nodes: int, width: int, epsilon: float) -> "Normed":
        unit, x, d_x = np.empty((3, nodes, width), np.float32)
        return cls(unit, x, d_x, np.empty(nodes, np.float32), np.float32(epsilon))


@kernel
def normalise(h: np.ndarray, norm: np.ndarray, work: Normed) -> None:
    width = h.shape[1]
    share = np.float32(1 / width)
    # Three short loops let the CPU work on several nodes at once; one long one would not.
    for i in range(len(h)):
        sums = full(0)
        for c in range(0, width, STRIP):
            sums = sums + get(h, i, c)
        work.scales[i] = strips.total(sums) * share
    for i in range(len(h)):
        mean, squares = full(work.scales[i]), full(0)
        for c in range(0, width, STRIP):
            centred = get(h, i, c) - mean
            squares = squares + centred * centred
            put(work.unit, i, c, centred)
        work.scales[i] = np.float32(1) / np.sqrt(strips.total(squares) * share + work.epsilon)
    for c in range(0, width, STRIP):
        gain, shift = get(norm, 0, c), get(norm, 1, c)
        for i in range(len(h)):
            unit = get(work.unit, i, c) * full(work.scales[i])
            put(work.unit, i, c, unit)
            put(work.x, i, c, unit * gain + shift)


@kernel
def normalise_backward(norm: np.ndarray, work: Normed, d_norm: np.ndarray, d_h: np.ndarray) -> None:
    """From `work.d_x`, after `normalise` has filled the rest of `work`."""
    width = d_h.shape[1]
    share = np.float32(1 / width)
    for c in range(0, width, STRIP):
        gain, d_gain, d_shift = get(norm, 0, c), full(0), full(0)
        for i in range(len(d_h)):
            d_x = get(work.d_x, i, c)
            d_gain, d_shift = d_gain + d_x * get(work.unit, i, c), d_shift + d_x
            put(work.d_x, i, c, d_x * gain)
        add(d_norm, 0, c, d_gain)
        add(d_norm, 1, c, d_shift)
    for i in range(len(d_h)):
        sums, products = full(0), full(0)
        for c in range(0, width, STRIP):
            d_unit = get(work.d_x, i, c)
            sums, products = sums + d_unit, products + d_unit * get(work.unit, i, c)
        mean, slope = full(strips.total(sums) * share), full(strips.total(products) * share)
        for c in range(0, width, STRIP):
            d_centred = get(work.d_x, i, c) - mean - get(work.unit, i, c) * slope
            put(d_h, i, c, d_centred * full(work.scales[i]))
