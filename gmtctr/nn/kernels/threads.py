"""Running a kernel on as many threads as PyTorch uses."""

import ctypes
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")

_SHARE_COST = 2**20  # multiply-adds that are worth handing over to another thread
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


def can_shorten_waits() -> bool:
    return _openmp_parallel() is not None


@contextmanager
def short_waits() -> Iterator[None]:
    """Meanwhile OpenMP's threads sleep when they wait, where they would spin for milliseconds.

    GNU OpenMP reads GOMP_SPINCOUNT only when it is loaded. But its manual promises 100 spins
    whenever it has more threads than CPUs, and so this keeps a further team, which does nothing.
    """
    with ThreadPoolExecutor(1) as pool:  # the team ends with the thread that has started it
        team = (os.cpu_count() or 1) + 1
        pool.submit(_openmp_parallel(), _Task(lambda _: None), None, team, 0).result()
        yield


def in_shares(work: Callable[[int, int], Result], rows: int, cost: int) -> list[Result]:
    """`work(first, last)` for shares of the rows, which take `cost` multiply-adds together.

    The results are in the order of the rows, whichever thread made each.
    """
    worthwhile = min(rows, cost // _SHARE_COST)
    threads = min(torch.get_num_threads(), worthwhile)
    if threads <= 1:
        return [work(0, rows)]
    # More shares than threads, so that a thread which starts late holds nobody up.
    count = min(4 * threads, worthwhile)
    shares, results = iter(range(count)), {}

    def take_shares() -> None:
        for share in shares:
            results[share] = work(rows * share // count, rows * (share + 1) // count)

    on_all_threads(take_shares, threads)
    return [results[share] for share in range(count)]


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
