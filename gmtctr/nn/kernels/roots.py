"""The attention of each row's two roots to its normalised nodes, forward and backward.

A row has a probe for each root and head, the first root's first. Each takes one lane of a strip,
so the softmax over nodes needs no sum across lanes. `gmtctr.nn.kernels.fused` checks the arguments.
"""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.nn.kernels import strips
from gmtctr.nn.kernels.arrays import STRIP
from gmtctr.nn.kernels.norm import Normed, normalise, normalise_backward
from gmtctr.nn.kernels.strips import full, get, multiply, put

_LOWEST = float(np.finfo(np.float32).min)


class Operands(NamedTuple):
    h: np.ndarray  # (nodes, width)
    norm: np.ndarray  # (2, width)
    probes: np.ndarray  # (rows, 2 * heads, width)
    offsets: np.ndarray
    masks: np.ndarray  # (rows, M, 2 or N, N)
    links: np.ndarray  # (rows, N, N)
    bias: np.ndarray  # (heads, 16)
    weights: np.ndarray  # (nodes, STRIP): the forward pass fills them for the backward pass


class Buffers(NamedTuple):
    """One thread's, for the row at hand. Lanes that have no probe stay 0."""

    normed: Normed
    columns: np.ndarray  # (width, STRIP): the probes, or the gradient of what they mixed
    mask: np.ndarray  # (N, STRIP), as is the next
    scores: np.ndarray

    @classmethod
    def allocate(cls, nodes: int, width: int, epsilon: float) -> "Buffers":
        arrays = (np.zeros((rows, STRIP), np.float32) for rows in (width, nodes, nodes))
        return cls(Normed.allocate(nodes, width, epsilon), *arrays)


@accessor
def _score(inputs: Operands, work: Buffers, row: int, vectors: np.ndarray) -> None:
    """Fill the row's normalised nodes, its mask, and the products of its nodes with `vectors`."""
    start, end, heads = inputs.offsets[row], inputs.offsets[row + 1], len(inputs.bias)
    normalise(inputs.h[start:end], inputs.norm, work.normed)
    for lane in range(2 * heads):
        root, head = divmod(lane, heads)
        which = head * inputs.masks.shape[1] // heads
        for j in range(end - start):
            work.mask[j, lane] = inputs.masks[row, which, root, j]
        for c in range(vectors.shape[1]):
            work.columns[c, lane] = vectors[lane, c]
    multiply(work.scores, work.normed.x[: end - start], work.columns, False)


@kernel
def forward(inputs: Operands, work: Buffers, first: int, last: int, mixed: np.ndarray) -> None:
    heads, kinds = inputs.bias.shape
    for row in range(first, last):
        weights = inputs.weights[inputs.offsets[row] : inputs.offsets[row + 1]]
        _score(inputs, work, row, inputs.probes[row])
        for j in range(len(weights)):
            put(work.scores, j, 0, get(work.scores, j, 0) * get(work.mask, j, 0))
        for root in range(2):
            for head in range(heads):
                for j in range(len(weights)):
                    link = inputs.links[row, root, j] & (kinds - 1)
                    work.scores[j, root * heads + head] += inputs.bias[head, link]
        top, sums = full(_LOWEST), full(0)  # not -inf, which gives NaN for a probe with no node
        for j in range(len(weights)):
            scores = strips.where(get(work.mask, j, 0), get(work.scores, j, 0), full(-np.inf))
            top = strips.maximum(scores, top)
            put(weights, j, 0, scores)
        for j in range(len(weights)):
            weight = strips.exp(get(weights, j, 0) - top)
            sums = sums + weight
            put(weights, j, 0, weight)
        # The top score adds 1 to its sum, so only a probe with no node is raised to 1.
        share = strips.reciprocal(strips.maximum(full(1), sums))
        for j in range(len(weights)):
            put(weights, j, 0, get(weights, j, 0) * share)
        multiply(mixed[row], weights[:, : 2 * heads].T, work.normed.x, False)


@kernel
def backward(
    inputs: Operands,
    work: Buffers,
    first: int,
    last: int,
    d_mixed: np.ndarray,
    d_h: np.ndarray,
    d_probes: np.ndarray,
    d_norm: np.ndarray,
    d_bias: np.ndarray,
) -> None:
    """Adds to `d_norm` and `d_bias`, and fills these rows' parts of the others."""
    heads, kinds = inputs.bias.shape
    for row in range(first, last):
        start, end = inputs.offsets[row], inputs.offsets[row + 1]
        weights, d_scores = inputs.weights[start:end], work.scores[: end - start]
        _score(inputs, work, row, d_mixed[row])  # which gives the gradient of the weights
        mean = full(0)
        for j in range(len(weights)):
            mean = mean + get(d_scores, j, 0) * get(weights, j, 0)
        for j in range(len(weights)):
            put(d_scores, j, 0, (get(d_scores, j, 0) - mean) * get(weights, j, 0))
        for j in range(len(weights)):
            for root in range(2):
                link = inputs.links[row, root, j] & (kinds - 1)
                for head in range(heads):
                    d_bias[head, link] += d_scores[j, root * heads + head]
            put(d_scores, j, 0, get(d_scores, j, 0) * get(work.mask, j, 0))
        d_products = d_scores[:, : 2 * heads]
        multiply(d_probes[row], d_products.T, work.normed.x, False)
        multiply(work.normed.d_x, weights[:, : 2 * heads], d_mixed[row], False)
        multiply(work.normed.d_x, d_products, inputs.probes[row], True)
        normalise_backward(inputs.norm, work.normed, d_norm, d_h[start:end])
