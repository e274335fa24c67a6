"""Running a kernel on as many threads as PyTorch uses."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch

_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@cache
def _openmp_parallel() -> Any:
    """The entry to the GNU OpenMP runtime, if PyTorch has loaded it and uses it."""
    if os.name != "posix" or not torch.backends.openmp.is_available():
        return None
    try:
        parallel = ctypes.CDLL("libgomp.so.1", mode=os.RTLD_NOLOAD).GOMP_parallel
    except (OSError, AttributeError):
        return None
    parallel.argtypes = [_Task, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    parallel.restype = None
    return parallel


def on_all_threads(work: Callable[[], None], threads: int) -> None:
    """Call `work` on up to `threads` threads at once, this one among them, and wait for all.

    PyTorch's OpenMP threads spin for milliseconds after each operation, and would compete for
    the cores with any others. So they are given the work, where they can be reached.
    """
    if threads == 1:
        work()
    elif parallel := _openmp_parallel():
        _on_openmp_threads(parallel, work)
    else:
        with ThreadPoolExecutor(threads - 1) as pool:
            others = [pool.submit(work) for _ in range(threads - 1)]
            work()
        for other in others:
            other.result()


def _on_openmp_threads(parallel: Any, work: Callable[[], None]) -> None:
    errors: list[BaseException] = []

    def task(_: int | None) -> None:
        try:
            work()
        except BaseException as error:  # ctypes would print it and carry on, even for Ctrl-C
            errors.append(error)

    # Always the whole team: a smaller one would make OpenMP end threads and start them again.
    parallel(_Task(task), None, torch.get_num_threads(), 0)
    if errors:
        raise errors[0]
