"""Moving tiles between arrays and grids, and multiplying grids, for numba kernels.

A grid is a matrix kept as tiles: a float32 array (tile rows, tile columns, 64). A block is the
8×8 part of a matrix in a flat array that begins at `start` and has its rows `stride` apart. Only
its first `rows` and `columns` belong to the matrix; either may be given as more than 8.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gmtctr.nn.kernels.simd import (
    FLOAT,
    INT,
    LANES,
    ROW,
    SIDE,
    TILE,
    integers,
    join,
    multiply_add,
    operation,
    splat,
    tile_type,
)
from gmtctr.prefetch import emit_prefetch

_GRID, _INDEX = types.float32[:, :, ::1], types.intp
_BLOCK = (_INDEX,) * 4


def _advance(builder: Any, pointer: Any, count: Any) -> Any:
    return builder.gep(pointer, [cgutils.intp_t(count) if isinstance(count, int) else count])


def _as_vector(builder: Any, pointer: Any, lanes: int) -> Any:
    return builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, lanes).as_pointer())


def _read(builder: Any, pointer: Any, lanes: int) -> Any:
    return builder.load(_as_vector(builder, pointer, lanes), align=1)


def _write(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, _as_vector(builder, pointer, vector.type.count), align=1)


def _cell(builder: Any, grid: Any, i: Any, j: Any) -> Any:
    index = builder.add(builder.mul(i, builder.extract_value(grid.shape, 1)), j)
    return _advance(builder, grid.data, builder.mul(index, index.type(LANES)))


@operation(tile_type, _GRID, _INDEX, _INDEX)
def get(builder: Any, grid: Any, i: Any, j: Any) -> Any:
    return _read(builder, _cell(builder, grid, i, j), LANES)


@operation(types.none, _GRID, _INDEX, _INDEX, tile_type)
def put(builder: Any, grid: Any, i: Any, j: Any, tile: Any) -> None:
    _write(builder, _cell(builder, grid, i, j), tile)


def _product(transposed: bool) -> Any:
    @operation(tile_type, _GRID, _GRID, _INDEX, _INDEX, _INDEX)
    def multiply(builder: Any, a: Any, b: Any, i: Any, j: Any, depth: Any) -> Any:
        # Eight independent sums, which stay in registers, hide the latency of a multiply-add.
        sums = [cgutils.alloca_once_value(builder, ROW(None)) for _ in range(SIDE)]
        with cgutils.for_range(builder, depth) as loop:
            left = _cell(builder, a, *((loop.index, i) if transposed else (i, loop.index)))
            right = _cell(builder, b, loop.index, j)
            for k in range(SIDE):
                row = _read(builder, _advance(builder, right, k * SIDE), SIDE)
                for r, slot in enumerate(sums):
                    lane = k * SIDE + r if transposed else r * SIDE + k
                    factor = splat(builder, builder.load(_advance(builder, left, lane)), SIDE)
                    builder.store(multiply_add(builder, factor, row, builder.load(slot)), slot)
        return join(builder, [builder.load(slot) for slot in sums])

    return multiply


# Tile (i, j) of `a @ b`, and of `a.T @ b`, where the shared dimension is `depth` tiles long.
product = _product(transposed=False)
transposed_product = _product(transposed=True)


def _clip(builder: Any, tile: Any, rows: Any, columns: Any) -> Any:
    def below(places: list[int], count: Any) -> Any:
        limit = splat(builder, builder.trunc(count, INT), LANES)
        return builder.icmp_signed("<", integers(places), limit)

    in_rows = below([lane // SIDE for lane in range(LANES)], rows)
    in_columns = below([lane % SIDE for lane in range(LANES)], columns)
    return builder.select(builder.and_(in_rows, in_columns), tile, TILE(None))


# The first `rows` and `columns` of a tile, with zeros around them.
clip = operation(tile_type, tile_type, _INDEX, _INDEX)(_clip)


def _copy(builder: Any, source: Any, target: Any, rows: Any, columns: Any) -> None:
    """Copy no more than a block holds. `source` and `target` are each a pointer and a stride."""
    side = rows.type(SIDE)
    rows = builder.select(builder.icmp_signed("<", rows, side), rows, side)
    with cgutils.for_range(builder, rows) as loop:
        old, new = (
            _advance(builder, pointer, builder.mul(loop.index, stride))
            for pointer, stride in (source, target)
        )
        with builder.if_else(builder.icmp_signed(">=", columns, side)) as (whole, partial):
            with whole:
                _write(builder, new, _read(builder, old, SIDE))
            with partial:
                # Pieces of 4, 2 and 1, as a loop would be compiled to a call of memcpy.
                for piece in (4, 2, 1):
                    wanted = builder.and_(columns, side.type(piece))
                    with builder.if_then(builder.icmp_signed("!=", wanted, side.type(0))):
                        done = builder.and_(columns, side.type(-2 * piece))
                        part = _read(builder, _advance(builder, old, done), piece)
                        _write(builder, _advance(builder, new, done), part)


def _load(builder: Any, flat: Any, start: Any, stride: Any, rows: Any, columns: Any) -> Any:
    # Reading all 8×8 and then clipping is fastest, but the array's end must not be passed.
    side = start.type(SIDE)
    first = _advance(builder, flat.data, start)
    end = builder.add(builder.add(start, side), builder.mul(stride, side.type(SIDE - 1)))
    overruns = builder.icmp_signed(">", end, flat.nitems)
    spare = cgutils.alloca_once(builder, first.type.pointee, size=LANES)
    with builder.if_then(overruns, likely=False):
        _copy(builder, (first, stride), (spare, side), rows, columns)
    first, stride = builder.select(overruns, spare, first), builder.select(overruns, side, stride)
    starts = [_advance(builder, first, builder.mul(stride, side.type(r))) for r in range(SIDE)]
    tile = join(builder, [_read(builder, pointer, SIDE) for pointer in starts])
    return _clip(builder, tile if tile.type == TILE else builder.uitofp(tile, TILE), rows, columns)


# A block as a tile, with zeros where the matrix ends.
load = operation(tile_type, types.float32[::1], *_BLOCK)(_load)
load_bytes = operation(tile_type, types.uint8[::1], *_BLOCK)(_load)


@operation(types.none, types.float32[::1], *_BLOCK, tile_type)
def store(
    builder: Any, flat: Any, start: Any, stride: Any, rows: Any, columns: Any, tile: Any
) -> None:
    """Write a tile to a block, as far as the matrix goes."""
    spare = builder.bitcast(cgutils.alloca_once(builder, TILE), FLOAT.as_pointer())
    _write(builder, spare, tile)
    target = _advance(builder, flat.data, start)
    _copy(builder, (spare, start.type(SIDE)), (target, stride), rows, columns)


@operation(types.none, types.float32[::1], _INDEX, _INDEX)
def prefetch(builder: Any, flat: Any, start: Any, length: Any) -> None:
    """Ask for part of an array to be brought near the CPU. It may lie beyond the array's end."""
    line = start.type(16)  # floats in a cache line
    with cgutils.for_range_slice(builder, start, builder.add(start, length), line) as (index, _):
        emit_prefetch(builder, _advance(builder, flat.data, index), locality=2)
