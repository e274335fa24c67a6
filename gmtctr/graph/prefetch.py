"""Asks for memory ahead of its use. In a large graph, waiting for it is most of a row's cost."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gmtctr.compiled import accessor

_LINE = 64  # bytes that the cache fetches at once


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """The start of `array[index]`. The index may be out of range, as nothing is read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        at = context.cast(builder, arguments[1], index, types.intp)
        offset = builder.mul(at, builder.extract_value(view.strides, 0))
        address = cgutils.pointer_add(builder, view.data, offset, cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # to read, into every cache, data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])
        return context.get_dummy_value()

    return types.none(array, index), generate


@accessor
def prefetch_span(array: np.ndarray, start: int, end: int) -> None:
    """All of a short `array[start:end]`; of a long one, the first three rounds of a bisection."""
    step = max((end - start) >> 3, _LINE // array.strides[0], 1)
    while start < end:
        prefetch(array, start)
        start += step
    prefetch(array, end - 1)
