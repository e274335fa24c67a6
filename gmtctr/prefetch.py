"""Asks for memory ahead of its use. In a large graph, waiting for it is most of a row's cost."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gmtctr.compiled import accessor

_LINE = 64  # bytes that the cache fetches at once


def emit_prefetch(builder: Any, pointer: Any, locality: int) -> None:
    """Write the instruction in LLVM IR. Locality 3 fills every cache; 2 spares the nearest."""
    flags = map(cgutils.int32_t, (0, locality, 1))  # the first asks to read, the last for data
    values = [builder.bitcast(pointer, cgutils.voidptr_t), *flags]
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), values)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for the start of `array[index]`. Nothing is read, so the index may be out of range."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        at = context.cast(builder, arguments[1], index, types.intp)
        offset = builder.mul(at, builder.extract_value(view.strides, 0))
        emit_prefetch(builder, cgutils.pointer_add(builder, view.data, offset), locality=3)
        return context.get_dummy_value()

    return types.none(array, index), generate


@accessor
def prefetch_span(array: np.ndarray, start: int, end: int) -> None:
    """Ask for `array[start:end]`; if it is long, for what three rounds of bisection would read."""
    step = max((end - start) >> 3, _LINE // array.strides[0], 1)
    while start < end:
        prefetch(array, start)
        start += step
    prefetch(array, end - 1)
