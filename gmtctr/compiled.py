"""How numba kernels are compiled and cached."""

import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba

from gmtctr.storage import cache_root, fingerprint, source_code

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _cache_folder(file: str) -> Path:
    # numba notices an edit to a kernel's own file, but not to a function that it calls in another.
    kernels = [text for text in source_code(file) if "gmtctr.compiled" in text or "numba" in text]
    return cache_root() / "kernels" / fingerprint(kernels)


def compile_with(**options: Any) -> Callable[[Function], Function]:
    """A decorator for serial kernels that release the GIL and are compiled once per machine."""

    def decorate(function: Function) -> Function:
        theirs = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(_cache_folder(inspect.getfile(function)))
        try:
            return numba.njit(nogil=True, cache=True, error_model="numpy", **options)(function)
        finally:
            numba.config.CACHE_DIR = theirs

    return decorate


# Kernels allocate nothing, so they can do without numba's runtime, which would otherwise count
# references to every array of a graph at each call of an accessor.
kernel = compile_with(_nrt=False)
accessor = compile_with(_nrt=False, forceinline=True)
# Without the runtime, no function may return part of an array. One that does is pasted into its
# callers before they are compiled, so it cannot be called from Python.
view_accessor = compile_with(_nrt=False, inline="always")
