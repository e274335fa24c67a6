"""How many cores this process may use."""

import os
from contextlib import AbstractContextManager
from functools import cache

import duckdb
from threadpoolctl import threadpool_limits


@cache
def _quota() -> int:
    """DuckDB's default number of threads: the machine's cores, a container's or a Slurm job's."""
    with duckdb.connect() as connection:
        return int(connection.sql("SELECT current_setting('threads')").fetchall()[0][0])


def usable_cores(processes: int = 1) -> int:
    """For each of so many processes, within the CPU quota and the affinity."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _quota()
    return max(min(allowed, _quota()) // processes, 1)


def one_blas_thread() -> AbstractContextManager[object]:
    """For a solver of many small steps, with the libraries that are loaded by now.

    BLAS threads wait for each other at every step, which is many times slower if a core is busy.
    """
    return threadpool_limits(1, "blas")
