"""Masked attention, forward and backward, over a range of rows on one thread.

Each head of each row is copied into small grids of tiles, which stay in the CPU's cache. The
backward pass computes the weights again: that is cheaper than a trip to memory for them.
Nothing is checked here; `gmtctr.nn.kernels.operator` does that.
"""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.nn.kernels import simd, tiles
from gmtctr.nn.kernels.simd import LANES, SIDE, full
from gmtctr.nn.kernels.tiles import get, put

_LOWEST = float(np.finfo(np.float32).min)


class Operands(NamedTuple):
    """The arguments of `masked_attention`. Those left out are empty."""

    qkv: np.ndarray  # flat
    offsets: np.ndarray
    masks: np.ndarray  # flat
    links: np.ndarray  # flat
    bias: np.ndarray
    heads: int
    width: int  # d
    mask_count: int  # M
    padded: int  # N
    scale: float


class Buffers(NamedTuple):
    """One thread's grids, for the head at hand."""

    queries: np.ndarray  # (n, d), scaled
    keys: np.ndarray  # (n, d)
    values: np.ndarray  # (n, d)
    d_mixed: np.ndarray  # (n, d)
    keys_t: np.ndarray  # (d, n)
    values_t: np.ndarray  # (d, n)
    links: np.ndarray  # (n, n), as are the rest
    mask: np.ndarray
    weights: np.ndarray
    d_scores: np.ndarray
    d_products: np.ndarray

    @classmethod
    def allocate(cls, nodes: int, width: int) -> "Buffers":
        n, d = -(-nodes // SIDE), -(-width // SIDE)
        shapes = [(n, d)] * 4 + [(d, n)] * 2 + [(n, n)] * 5
        memory = np.empty((sum(a * b for a, b in shapes) + 1) * LANES, np.float32)
        start = -memory.ctypes.data % 64 // memory.itemsize  # so no vector spans two cache lines
        grids = []
        for a, b in shapes:
            grids.append(memory[start : start + a * b * LANES].reshape(a, b, LANES))
            start += a * b * LANES
        return cls(*grids)


@accessor
def _tile_count(length: int) -> int:
    return (length + SIDE - 1) // SIDE


@kernel
def _pack(
    flat: np.ndarray, start: int, stride: int, n: int, d: int, factor: float, grid: np.ndarray
) -> None:
    for i in range(_tile_count(n)):
        for c in range(_tile_count(d)):
            at = start + SIDE * (i * stride + c)
            put(grid, i, c, tiles.load(flat, at, stride, n - SIDE * i, d - SIDE * c) * full(factor))


@kernel
def _transpose(grid: np.ndarray, n: int, result: np.ndarray) -> None:
    for i in range(_tile_count(n)):
        for c in range(grid.shape[1]):
            put(result, c, i, simd.transpose(get(grid, i, c)))


@kernel
def _pack_links(links: np.ndarray, row: int, padded: int, n: int, grid: np.ndarray) -> int:
    """Returns the set of the kinds of link in the row, as bits."""
    kinds = 0
    for i in range(_tile_count(n) if len(links) else 0):
        for j in range(_tile_count(n)):
            at = (row * padded + SIDE * i) * padded + SIDE * j
            tile = tiles.load_bytes(links, at, padded, n - SIDE * i, n - SIDE * j)
            put(grid, i, j, tile)
            kinds |= simd.value_set(tile)
    return kinds


@kernel
def _weigh(inputs: Operands, work: Buffers, row: int, head: int) -> None:
    """Fill the queries, keys, values, mask and weights of one head of one row."""
    first = inputs.offsets[row]
    n, d, padded = inputs.offsets[row + 1] - first, inputs.width, inputs.padded
    part = inputs.heads * d
    start = first * 3 * part + head * d
    _pack(inputs.qkv, start, 3 * part, n, d, inputs.scale, work.queries)
    _pack(inputs.qkv, start + part, 3 * part, n, d, 1.0, work.keys)
    _pack(inputs.qkv, start + 2 * part, 3 * part, n, d, 1.0, work.values)
    _transpose(work.keys, n, work.keys_t)
    which = row * inputs.mask_count + head * inputs.mask_count // inputs.heads
    count = _tile_count(n)
    for i in range(count):
        # Not -inf, which would give NaN for a query with no key.
        top = full(_LOWEST)
        for j in range(count):
            rows, columns = n - SIDE * i, n - SIDE * j
            scores = tiles.product(work.queries, work.keys_t, i, j, _tile_count(d))
            if len(inputs.masks):
                at = (which * padded + SIDE * i) * padded + SIDE * j
                mask = tiles.load(inputs.masks, at, padded, rows, columns)
            else:
                mask = tiles.clip(full(1.0), rows, columns)
            scores = scores * mask
            if len(inputs.links):
                scores = scores + simd.look_up(inputs.bias, head, get(work.links, i, j))
            scores = simd.where(mask, scores, full(-np.inf))
            top = simd.maximum(scores, top)
            put(work.mask, i, j, mask)
            put(work.weights, i, j, scores)
        top = simd.row_max(top)
        # The hardware does not foresee reads by tile. Ask for the next mask and the next row's
        # nodes a little at a time, so that they arrive during the arithmetic.
        if len(inputs.masks):
            tiles.prefetch(inputs.masks, ((which + 1) * padded + SIDE * i) * padded, SIDE * padded)
        ahead = (first + n) * inputs.heads + head * n + SIDE * i
        tiles.prefetch(inputs.qkv, ahead * 3 * d, SIDE * 3 * d)
        sums = full(0.0)
        for j in range(count):
            weights = simd.exp(get(work.weights, i, j) - top)
            sums = sums + weights
            put(work.weights, i, j, weights)
        # The top score adds 1 to its sum, so only a query with no key is raised to 1.
        share = simd.reciprocal(simd.maximum(full(1.0), simd.row_sum(sums)))
        for j in range(count):
            put(work.weights, i, j, get(work.weights, i, j) * share)


@kernel
def _store_product(
    flat: np.ndarray,
    start: int,
    stride: int,
    n: int,
    d: int,
    factor: float,
    a: np.ndarray,
    transposed: bool,
    b: np.ndarray,
) -> None:
    """Write `factor * a @ b`, or the same with `a.T`, where `a` is (n, n) and `b` is (n, d)."""
    count = _tile_count(n)
    for i in range(count):
        for c in range(_tile_count(d)):
            if transposed:
                tile = tiles.transposed_product(a, b, i, c, count)
            else:
                tile = tiles.product(a, b, i, c, count)
            at = start + SIDE * (i * stride + c)
            tiles.store(flat, at, stride, n - SIDE * i, d - SIDE * c, tile * full(factor))


@kernel
def forward(inputs: Operands, work: Buffers, first: int, last: int, mixed: np.ndarray) -> int:
    """Fill rows `first:last` of flat `mixed`. Returns the set of the kinds of link met, as bits."""
    d, part = inputs.width, inputs.heads * inputs.width
    kinds = 0
    for row in range(first, last):
        node = inputs.offsets[row]
        n = inputs.offsets[row + 1] - node
        kinds |= _pack_links(inputs.links, row, inputs.padded, n, work.links)
        for head in range(inputs.heads):
            _weigh(inputs, work, row, head)
            start = node * part + head * d
            tiles.prefetch(mixed, (node + n) * part + head * n * d, n * d)
            _store_product(mixed, start, part, n, d, 1.0, work.weights, False, work.values)
    return kinds


@accessor
def _differentiate_softmax(work: Buffers, count: int, depth: int) -> None:
    """Fill the gradients of the scores, and of the dot products before the mask."""
    for i in range(count):
        mean = full(0.0)
        for j in range(count):
            d_weights = tiles.product(work.d_mixed, work.values_t, i, j, depth)
            mean = mean + d_weights * get(work.weights, i, j)
            put(work.d_scores, i, j, d_weights)
        mean = simd.row_sum(mean)
        for j in range(count):
            d_scores = (get(work.d_scores, i, j) - mean) * get(work.weights, i, j)
            put(work.d_scores, i, j, d_scores)
            put(work.d_products, i, j, d_scores * get(work.mask, i, j))


@accessor
def _sum_of_kind(d_scores: np.ndarray, links: np.ndarray, count: int, kind: int) -> float:
    sums = full(0.0)
    for i in range(count):
        for j in range(count):
            sums = simd.add_where_equal(sums, get(d_scores, i, j), get(links, i, j), full(kind))
    return simd.total(sums)


@kernel
def backward(
    inputs: Operands,
    work: Buffers,
    first: int,
    last: int,
    d_mixed: np.ndarray,
    d_qkv: np.ndarray,
    d_bias: np.ndarray,
) -> None:
    """Fill rows `first:last` of flat `d_qkv`, and of `d_bias` (B, H, 16), which starts at 0."""
    d, part = inputs.width, inputs.heads * inputs.width
    for row in range(first, last):
        node = inputs.offsets[row]
        n = inputs.offsets[row + 1] - node
        kinds = _pack_links(inputs.links, row, inputs.padded, n, work.links)
        for head in range(inputs.heads):
            _weigh(inputs, work, row, head)
            _pack(d_mixed, node * part + head * d, part, n, d, 1.0, work.d_mixed)
            ahead = (node + n) * part + head * n * d
            tiles.prefetch(d_mixed, ahead, n * d)
            _transpose(work.values, n, work.values_t)
            _differentiate_softmax(work, _tile_count(n), _tile_count(d))
            stride = 3 * part
            q = node * stride + head * d
            k, v = q + part, q + 2 * part
            tiles.prefetch(d_qkv, 3 * ahead + 0 * n * d, n * d)
            _store_product(d_qkv, q, stride, n, d, inputs.scale, work.d_products, False, work.keys)
            tiles.prefetch(d_qkv, 3 * ahead + 1 * n * d, n * d)
            _store_product(d_qkv, k, stride, n, d, 1.0, work.d_products, True, work.queries)
            tiles.prefetch(d_qkv, 3 * ahead + 2 * n * d, n * d)
            _store_product(d_qkv, v, stride, n, d, 1.0, work.weights, True, work.d_mixed)
            for kind in range(d_bias.shape[2]):
                if kinds >> kind & 1:
                    total = _sum_of_kind(work.d_scores, work.links, _tile_count(n), kind)
                    d_bias[row, head, kind] = total
