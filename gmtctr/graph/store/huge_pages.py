"""Maps a graph in large pages, which spares its scattered reads most walks of the page tables."""

import mmap
from collections.abc import Collection
from contextlib import suppress

import duckdb
import numpy as np

_SMALL = 100e6  # bytes, below which there is nothing to gain


def ask_for_huge_pages(mapped: Collection[np.ndarray]) -> None:
    """For arrays from `map_arrays`. Not if they may leave memory: a miss reads its whole page."""
    size = sum(array.nbytes for array in mapped)
    if hasattr(mmap, "MADV_HUGEPAGE") and _SMALL < size < 0.6 * _usable_memory():
        with suppress(OSError):  # Linux was built without them
            for array in mapped:
                array.base.base.madvise(mmap.MADV_HUGEPAGE)  # type: ignore[union-attr]


def _usable_memory() -> int:
    """DuckDB's default limit: four fifths of the machine's, a container's or a Slurm job's."""
    with duckdb.connect() as connection:
        query = "SELECT parse_formatted_bytes(current_setting('memory_limit'))"
        return connection.sql(query).fetchall()[0][0]
