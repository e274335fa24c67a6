"""How numba kernels are compiled and cached."""

import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import caching, codegen
from numba.extending import register_jitable

from gmtctr.storage import cache_root, fingerprint, source_code

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])
_SERIAL: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _cache_folder(file: str) -> Path:
    # numba notices an edit to a kernel's own file, but not to a function that it calls in another.
    kernels = [text for text in source_code(file) if "gmtctr.compiled" in text or "numba" in text]
    return cache_root() / "kernels" / fingerprint(kernels)


def has_kernels(file: str) -> bool:
    """Whether any kernel of this module is in the cache."""
    return any(_cache_folder(file).glob(f"*/{Path(file).stem}.*.nbi"))


@cache
def has_wide_registers() -> bool:
    """Whether kernels are compiled for AVX-512. An image may name another CPU than the host's."""
    named = numba.config.CPU_FEATURES
    return "+avx512f" in (codegen.get_host_cpu_features() if named is None else named)


class _Locator(caching.UserProvidedCacheLocator):
    """Takes our folder even if it is read-only. numba's own locators pass over such a folder."""

    @classmethod
    def from_function(cls, function: Any, file: str) -> Any:
        return cls(function, file)

    @classmethod
    def get_suitable_cache_subpath(cls, file: str) -> str:
        return Path(file).parent.name  # numba's has the whole path, so a moved install would miss

    def get_source_stamp(self) -> int:
        return 0  # The folder's name covers the source. An image does not keep exact file times.


class _Files(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]


class _Cache(caching.FunctionCache):
    """A cache that cannot be read or written only costs time."""

    _impl_class = _Files

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # numba would first import all that it can compile, which is a tenth of a short command.
            # Our own kernels need none of that once they are compiled.
            if self._py_func.__module__.startswith("gmtctr."):
                return self._load_overload(signature, context)
            return super().load_overload(signature, context)
        except Exception:  # A damaged file, as after a power cut, can raise anything.
            with suppress(OSError):
                self.flush()  # empties the index, which saving would read again

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception as error:  # also if the index is damaged, and could not be emptied
            _warn_of_unsaved(getattr(error, "strerror", "a file there is damaged"))


@cache
def _warn_of_unsaved(cause: str | None) -> None:
    log.warning(
        f"Compiled kernels cannot be kept in {cache_root()}: {cause}. So each start compiles them "
        "again. Run gmtctr compile while that folder can be written, or set GMTCTR_CACHE."
    )


def compile_with(**options: Any) -> Callable[[Function], Function]:
    """A decorator for serial kernels that release the GIL and are compiled once per machine."""

    def decorate(function: Function) -> Function:
        compiled = numba.njit(**_SERIAL, **options)(function)
        theirs = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(_cache_folder(inspect.getfile(function)))
        try:
            compiled._cache = _Cache(function)  # as cache=True does, with numba's own class
        finally:
            numba.config.CACHE_DIR = theirs
        return compiled

    return decorate


# Kernels allocate nothing, so they can do without numba's runtime, which would otherwise count
# references to every array of a graph at each call of an accessor.
kernel = compile_with(_nrt=False)
# Only kernels may call an accessor. The code that would take its arguments from Python takes longer
# to compile than the accessor itself, so it has none; and its callers' cached code contains it.
accessor: Callable[[Function], Function] = register_jitable(_nrt=False, forceinline=True, **_SERIAL)
# Without the runtime, no function may return part of an array. One that does is pasted into its
# callers before they are compiled, so it cannot be called from Python.
view_accessor = compile_with(_nrt=False, inline="always")
