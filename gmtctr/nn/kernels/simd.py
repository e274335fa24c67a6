"""Arithmetic on 8×8 tiles of float32, for numba kernels.

A tile is one LLVM vector of 64 lanes, row after row. LLVM splits it into whatever registers the
CPU has, so nothing here names an instruction set. Tiles support `+`, `-` and `*`, lane by lane.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

SIDE = 8
LANES = SIDE * SIDE

FLOAT, INT = ir.FloatType(), ir.IntType(32)
ROW, TILE = ir.VectorType(FLOAT, SIDE), ir.VectorType(FLOAT, LANES)
_INT_TILE = ir.VectorType(INT, LANES)

# A minimax fit of 2**x on [-1/2, 1/2], highest power first: relative error 1e-7, exact at 0.
_EXP2 = (0.00132647269, 0.00967151266, 0.0555073374, 0.240222421, 0.693146978, 1.0)
# Adding 1.5 * 2**23 rounds to an integer, left in the low bits; 127 is float32's exponent bias.
_ROUNDER = 1.5 * 2**23 + 127
# Anything smaller is lost in rounding beside exp(0), and would breed denormals, which are slow.
_EXP_FLOOR = -60.0


class VectorType(types.Type):
    """numba's type for so many lanes of float32."""

    def __init__(self, lanes: int) -> None:
        super().__init__(name=f"Vector{lanes}")
        self.lanes = lanes


tile_type = VectorType(LANES)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, ir.VectorType(FLOAT, numba_type.lanes))


def operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)`, which writes LLVM IR, a function that kernels can call.

    Arguments are converted to the numba types in `parameters`; arrays arrive as numba's structs.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = []
            for index, kind in enumerate(parameters):
                value = builder.extract_value(arguments[0], index)
                if isinstance(kind, types.Array):
                    value = context.make_array(kind)(context, builder, value)
                values.append(value)
            value = emit(builder, *values)
            return context.get_dummy_value() if value is None else value

        def resolve(typing_context: Any, *arguments: Any) -> Any:
            return result(types.StarArgTuple(parameters)), generate

        resolve.__name__, resolve.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(resolve)

    return decorate


def integers(values: Iterable[int]) -> Any:
    lanes = list(values)
    return ir.Constant(ir.VectorType(INT, len(lanes)), lanes)


def shuffle(builder: Any, vector: Any, lanes: Iterable[int]) -> Any:
    return builder.shuffle_vector(vector, vector, integers(lanes))


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INT(0))
    return shuffle(builder, vector, [0] * lanes)


def join(builder: Any, rows: list[Any]) -> Any:
    """One vector of the lanes of all `rows`."""
    if len(rows) == 1:
        return rows[0]
    upper, lower = join(builder, rows[: len(rows) // 2]), join(builder, rows[len(rows) // 2 :])
    return builder.shuffle_vector(upper, lower, integers(range(2 * upper.type.count)))


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    # Unlike llvm.fma, this does not become a library call on a CPU without the instruction.
    return call_llvm(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, c)


def _constant(value: float, kind: Any = TILE) -> Any:
    return kind([value] * kind.count)


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)
    def resolve(context: Any) -> Any:
        return lambda a, b: a if a == b and isinstance(a, VectorType) else None

    @lower_builtin(function, VectorType, VectorType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


@operation(tile_type, types.float32)
def full(builder: Any, value: Any) -> Any:
    return splat(builder, value, LANES)


# The functions named `emit_` take vectors of any length.
def emit_where(builder: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where `condition` is not 0."""
    wanted = builder.fcmp_unordered("!=", condition, condition.type(None))
    return builder.select(wanted, chosen, otherwise)


def emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    """`b` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def emit_reciprocal(builder: Any, x: Any) -> Any:
    return builder.fdiv(_constant(1, x.type), x)


def emit_exp(builder: Any, x: Any) -> Any:
    """For lanes of at most 0. Very low ones, -inf among them, give exactly 0; NaN stays NaN."""
    kind = x.type
    power = builder.fmul(x, _constant(math.log2(math.e), kind))
    rounded = builder.fadd(power, _constant(_ROUNDER, kind))
    fraction = builder.fsub(power, builder.fsub(rounded, _constant(_ROUNDER, kind)))
    result = _constant(_EXP2[0], kind)
    for coefficient in _EXP2[1:]:
        result = multiply_add(builder, result, fraction, _constant(coefficient, kind))
    shift = integers([23] * kind.count)
    exponent = builder.shl(builder.bitcast(rounded, shift.type), shift)
    result = builder.fmul(result, builder.bitcast(exponent, kind))
    lost = builder.fcmp_ordered("<", x, _constant(_EXP_FLOOR, kind))
    return builder.select(lost, kind(None), result)


def emit_total(builder: Any, x: Any) -> Any:
    """The sum of all lanes."""
    while half := x.type.count // 2:
        upper = shuffle(builder, x, range(half, 2 * half))
        x = builder.fadd(shuffle(builder, x, range(half)), upper)
    return builder.extract_element(x, INT(0))


where = operation(tile_type, tile_type, tile_type, tile_type)(emit_where)
maximum = operation(tile_type, tile_type, tile_type)(emit_maximum)
reciprocal = operation(tile_type, tile_type)(emit_reciprocal)
exp = operation(tile_type, tile_type)(emit_exp)
total = operation(types.float32, tile_type)(emit_total)


def _across_rows(builder: Any, tile: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for distance in (4, 2, 1):
        tile = combine(tile, shuffle(builder, tile, (lane ^ distance for lane in range(LANES))))
    return tile


@operation(tile_type, tile_type)
def row_max(builder: Any, tile: Any) -> Any:
    """Each row's maximum, in all the lanes of that row."""
    return _across_rows(builder, tile, lambda a, b: emit_maximum(builder, a, b))


@operation(tile_type, tile_type)
def row_sum(builder: Any, tile: Any) -> Any:
    """Each row's sum, in all the lanes of that row."""
    return _across_rows(builder, tile, builder.fadd)


@operation(tile_type, tile_type)
def transpose(builder: Any, tile: Any) -> Any:
    return shuffle(builder, tile, (lane % SIDE * SIDE + lane // SIDE for lane in range(LANES)))


@operation(tile_type, tile_type, tile_type, tile_type, tile_type)
def add_where_equal(builder: Any, sums: Any, addend: Any, a: Any, b: Any) -> Any:
    """`sums + addend` in the lanes where `a == b`, and `sums` in the others."""
    return builder.select(builder.fcmp_ordered("==", a, b), builder.fadd(sums, addend), sums)


@operation(types.int32, tile_type)
def value_set(builder: Any, tile: Any) -> Any:
    """Bit k is set if a lane holds the whole number k; bit 30 stands for all higher ones too."""
    capped = builder.select(builder.fcmp_ordered("<", tile, _constant(30)), tile, _constant(30))
    bits = builder.shl(integers([1] * LANES), builder.fptosi(capped, _INT_TILE))
    return call_llvm(builder, f"llvm.vector.reduce.or.v{LANES}i32", INT, bits)


@operation(tile_type, types.float32[:, ::1], types.intp, tile_type)
def look_up(builder: Any, tables: Any, which: Any, tile: Any) -> Any:
    """`tables[which, lane]` for each lane, in tables of 16 entries. No lane reads outside them."""
    halves = builder.bitcast(tables.data, ROW.as_pointer())
    first = builder.add(which, which)
    indices = builder.fptosi(tile, _INT_TILE)
    within = builder.and_(indices, integers([SIDE - 1] * LANES))
    found = []
    # Half a table fits a register, and LLVM turns this pattern into one permutation per row.
    for half in (first, builder.add(first, first.type(1))):
        table = builder.load(builder.gep(halves, [half]), align=4)
        rows = []
        for start in range(0, LANES, SIDE):
            index, row = shuffle(builder, within, range(start, start + SIDE)), ROW(None)
            for lane in map(INT, range(SIDE)):
                entry = builder.extract_element(table, builder.extract_element(index, lane))
                row = builder.insert_element(row, entry, lane)
            rows.append(row)
        found.append(join(builder, rows))
    return builder.select(builder.icmp_signed("==", indices, within), *found)
