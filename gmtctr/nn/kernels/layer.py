"""The parts of a pre-norm Transformer layer around its attention, forward and backward.

Each kernel takes a block of nodes through all its operations while they are in the CPU's cache.
Every array is a matrix: a bias has one row, and a norm has its gains and then its shifts. Forward
kernels take weights as (inputs, outputs), and backward ones as PyTorch keeps them. Gradients of
parameters are added to. Nothing is checked here; `gmtctr.nn.kernels.fused` does that.
"""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.nn.kernels import strips
from gmtctr.nn.kernels.arrays import STRIP
from gmtctr.nn.kernels.strips import add, full, get, multiply, put

BLOCK = 48  # nodes


class Normed(NamedTuple):
    """One thread's room for the layer norm of a block of nodes."""

    unit: np.ndarray  # with mean 0 and variance 1
    x: np.ndarray  # after the gains and shifts
    d_x: np.ndarray
    scales: np.ndarray  # (nodes,): one over each standard deviation
    epsilon: np.float32

    @classmethod
    def allocate(cls, nodes: int, width: int, epsilon: float) -> "Normed":
        unit, x, d_x = np.empty((3, nodes, width), np.float32)
        return cls(unit, x, d_x, np.empty(nodes, np.float32), np.float32(epsilon))


class Update(NamedTuple):
    """The parameters of `update`, or their gradients."""

    output: np.ndarray
    norm: np.ndarray
    widen: np.ndarray
    widen_bias: np.ndarray
    narrow: np.ndarray
    narrow_bias: np.ndarray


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


@kernel
def normed_linear(
    h: np.ndarray, out: np.ndarray, norm: np.ndarray, weight: np.ndarray, work: Normed
) -> None:
    for start in range(0, len(h), BLOCK):
        end = min(start + BLOCK, len(h))
        normalise(h[start:end], norm, work)
        multiply(out[start:end], work.x[: end - start], weight, False)


@kernel
def normed_linear_backward(
    h: np.ndarray,
    d_out: np.ndarray,
    d_h: np.ndarray,
    norm: np.ndarray,
    weight: np.ndarray,
    d_norm: np.ndarray,
    d_weight: np.ndarray,
    work: Normed,
) -> None:
    for start in range(0, len(h), BLOCK):
        end = min(start + BLOCK, len(h))
        normalise(h[start:end], norm, work)
        multiply(work.d_x, d_out[start:end], weight, False)
        multiply(d_weight, d_out[start:end].T, work.x, True)
        normalise_backward(norm, work, d_norm, d_h[start:end])


@accessor
def _add_to(target: np.ndarray, source: np.ndarray) -> None:
    for i in range(len(source)):
        for c in range(0, source.shape[1], STRIP):
            add(target, i, c, get(source, i, c))


@kernel
def update(
    h: np.ndarray,
    z: np.ndarray,
    middle: np.ndarray,
    hidden: np.ndarray,
    out: np.ndarray,
    weights: Update,
    work: Normed,
) -> None:
    """middle = h + output(z); hidden = relu(widen(norm(middle))); out = middle + narrow(hidden)."""
    for start in range(0, len(h), BLOCK):
        end = min(start + BLOCK, len(h))
        multiply(middle[start:end], z[start:end], weights.output, False)
        _add_to(middle[start:end], h[start:end])
        normalise(middle[start:end], weights.norm, work)
        multiply(hidden[start:end], work.x[: end - start], weights.widen, False)
        for c in range(0, hidden.shape[1], STRIP):
            bias = get(weights.widen_bias, 0, c)
            for i in range(start, end):
                put(hidden, i, c, strips.maximum(full(0), get(hidden, i, c) + bias))
        for c in range(0, h.shape[1], STRIP):
            bias = get(weights.narrow_bias, 0, c)
            for i in range(start, end):
                put(out, i, c, get(middle, i, c) + bias)
        multiply(out[start:end], hidden[start:end], weights.narrow, True)


@accessor
def _add_column_sums(sums: np.ndarray, source: np.ndarray) -> None:
    for c in range(0, source.shape[1], STRIP):
        own = full(0)
        for i in range(len(source)):
            own = own + get(source, i, c)
        add(sums, 0, c, own)


@kernel
def update_backward(
    z: np.ndarray,
    middle: np.ndarray,
    hidden: np.ndarray,
    d_out: np.ndarray,
    d_h: np.ndarray,
    d_z: np.ndarray,
    weights: Update,
    gradients: Update,
    work: Normed,
    room: np.ndarray,  # (BLOCK, the width of `hidden`)
) -> None:
    for start in range(0, len(z), BLOCK):
        end = min(start + BLOCK, len(z))
        given, d_hidden, d_middle = d_out[start:end], room[: end - start], d_h[start:end]
        _add_column_sums(gradients.narrow_bias, given)
        multiply(d_hidden, given, weights.narrow, False)
        for i in range(end - start):
            for c in range(0, hidden.shape[1], STRIP):
                active = get(hidden, start + i, c)
                put(d_hidden, i, c, strips.where(active, get(d_hidden, i, c), full(0)))
        multiply(gradients.narrow, given.T, hidden[start:end], True)
        _add_column_sums(gradients.widen_bias, d_hidden)
        normalise(middle[start:end], weights.norm, work)
        multiply(gradients.widen, d_hidden.T, work.x, True)
        multiply(work.d_x, d_hidden, weights.widen, False)
        normalise_backward(weights.norm, work, gradients.norm, d_middle)
        _add_to(d_middle, given)
        multiply(gradients.output, d_middle.T, z[start:end], True)
        multiply(d_z[start:end], d_middle, weights.output, False)
