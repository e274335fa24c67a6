"""Arithmetic on strips, which are 16 neighbouring floats of a matrix's row, for numba kernels.

Strips support `+`, `-` and `*`, lane by lane. A matrix that is read by strips is C-contiguous,
and its width is a multiple of 16.
"""

from itertools import chain
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gmtctr.compiled import accessor, has_wide_registers, kernel
from gmtctr.nn.kernels import simd
from gmtctr.nn.kernels.arrays import STRIP
from gmtctr.nn.kernels.simd import operation

_VECTOR, _strip = ir.VectorType(simd.FLOAT, STRIP), simd.VectorType(STRIP)
_MATRIX, _STRIDED = types.float32[:, ::1], types.float32[:, :]
_FLAT, _INDEX = types.float32[::1], types.intp


def _place(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    index = builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), column)
    return builder.bitcast(builder.gep(matrix.data, [index]), _VECTOR.as_pointer())


@operation(_strip, _MATRIX, _INDEX, _INDEX)
def get(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    return builder.load(_place(builder, matrix, row, column), align=4)


@operation(types.none, _MATRIX, _INDEX, _INDEX, _strip)
def put(builder: Any, matrix: Any, row: Any, column: Any, strip: Any) -> None:
    builder.store(strip, _place(builder, matrix, row, column), align=4)


@operation(types.none, _MATRIX, _INDEX, _INDEX, _strip)
def add(builder: Any, matrix: Any, row: Any, column: Any, strip: Any) -> None:
    place = _place(builder, matrix, row, column)
    builder.store(builder.fadd(builder.load(place, align=4), strip), place, align=4)


@operation(types.none, _FLAT, _INDEX, _FLAT, _INDEX, types.float32)
def add_scaled(builder: Any, target: Any, to: Any, source: Any, start: Any, factor: Any) -> None:
    """`target[to : to + 8] += factor * source[start : start + 8]`: half a strip of flat arrays."""
    place, given = (
        builder.bitcast(builder.gep(flat.data, [at]), simd.ROW.as_pointer())
        for flat, at in ((target, to), (source, start))
    )
    terms = simd.splat(builder, factor, simd.SIDE), builder.load(given, align=4)
    builder.store(simd.multiply_add(builder, *terms, builder.load(place, align=4)), place, align=4)


@operation(_strip, types.float32)
def full(builder: Any, value: Any) -> Any:
    return simd.splat(builder, value, STRIP)


where = operation(_strip, _strip, _strip, _strip)(simd.emit_where)
maximum = operation(_strip, _strip, _strip)(simd.emit_maximum)
reciprocal = operation(_strip, _strip)(simd.emit_reciprocal)
exp = operation(_strip, _strip)(simd.emit_exp)
total = operation(types.float32, _strip)(simd.emit_total)


def _block_product(height: int, strips: int) -> Any:
    """Makes a block of `a @ b`, so many rows high and strips wide. Its sums stay in registers."""

    @operation(types.none, _MATRIX, _STRIDED, _MATRIX, _INDEX, _INDEX, types.boolean)
    def product(builder: Any, out: Any, a: Any, b: Any, row: Any, column: Any, adds: Any) -> None:
        rows = [builder.add(row, row.type(r)) for r in range(height)]
        columns = [builder.add(column, column.type(STRIP * c)) for c in range(strips)]
        sums = [[cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in columns] for _ in rows]
        down, along = cgutils.unpack_tuple(builder, a.strides)
        with cgutils.for_range(builder, builder.extract_value(a.shape, 1)) as loop:
            right = [builder.load(_place(builder, b, loop.index, c), align=4) for c in columns]
            for own, slots in zip(rows, sums, strict=True):
                offset = builder.add(builder.mul(own, down), builder.mul(loop.index, along))
                left = builder.load(cgutils.pointer_add(builder, a.data, offset))
                factor = simd.splat(builder, left, STRIP)
                for strip, slot in zip(right, slots, strict=True):
                    grown = simd.multiply_add(builder, factor, strip, builder.load(slot))
                    builder.store(grown, slot)
        places = [_place(builder, out, r, c) for r in rows for c in columns]
        results = list(zip(places, chain(*sums), strict=True))
        with builder.if_then(adds):
            for place, slot in results:
                builder.store(builder.fadd(builder.load(slot), builder.load(place, align=4)), slot)
        for place, slot in results:
            builder.store(builder.load(slot), place, align=4)

    return product


def _panel_product(strips: int) -> Any:
    """Makes so many strips of every row of `a @ b`, from a column on."""
    six, four, two, one = (_block_product(height, strips) for height in (6, 4, 2, 1))

    @accessor
    def product(out: np.ndarray, a: np.ndarray, b: np.ndarray, column: int, adds: bool) -> None:
        row = 0
        while row < len(a):
            left = len(a) - row
            if left >= 6 and left != 8:  # two blocks of four are quicker than six and two
                six(out, a, b, row, column, adds)
                row += 6
            elif left >= 4:
                four(out, a, b, row, column, adds)
                row += 4
            elif left >= 2:
                two(out, a, b, row, column, adds)
                row += 2
            else:
                one(out, a, b, row, column, adds)
                row += 1

    return product


# Six strips fill 12 of AVX2's 16 registers, which leaves room for the operands. AVX-512 holds a
# strip in each of its 32. The width of a block changes no result.
_WIDE = has_wide_registers()
_one_strip, _two_strips = _panel_product(1), _panel_product(2)


@kernel
def multiply(out: np.ndarray, a: np.ndarray, b: np.ndarray, adds: bool) -> None:
    """Write `a @ b` to the first rows of `out`, or add it to them. `a` may have any strides.

    A row's result does not depend on its place in `a`.
    """
    column = 0
    while _WIDE and column + 2 * STRIP <= b.shape[1]:
        _two_strips(out, a, b, column, adds)
        column += 2 * STRIP
    while column < b.shape[1]:
        _one_strip(out, a, b, column, adds)
        column += STRIP
