"""How much memory there is, and what to say of work that does not fit in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import duckdb

from gmtctr.errors import InputError

_FAILURES = (
    "can't allocate memory",
    "not enough memory",
    "out of memory",
    "bad_alloc",
)  # PyTorch's


@cache
def usable_memory() -> int:
    """DuckDB's default limit: four fifths of the machine's, a container's or a Slurm job's."""
    with duckdb.connect() as connection:
        query = "SELECT parse_formatted_bytes(current_setting('memory_limit'))"
        return connection.sql(query).fetchall()[0][0]


def check_memory(needed: float, subject: str, remedy: str) -> None:
    """Refuses work that needs so many bytes, if there are fewer."""
    if needed > usable_memory():
        raise InputError(
            f"{subject} would need about {needed / 1e9:,.1f} GB of memory, and "
            f"{usable_memory() / 1e9:,.1f} GB can be used here. {remedy}"
        )


@contextmanager
def naming_lack_of_memory(remedy: str) -> Iterator[None]:
    """Turns an allocation that fails into a message."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(sign in str(error) for sign in _FAILURES):
            raise
        raise InputError(f"There is not enough memory for this job. {remedy}") from error
