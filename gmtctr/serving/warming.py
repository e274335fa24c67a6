"""Makes a run's first real request as quick as the later ones, and tidies up after that."""

import ctypes
import platform

import pandas as pd
import pyarrow as pa

from gmtctr.data.row_columns import Columns


def blank_request(columns: Columns) -> pd.DataFrame:
    """A row of empty values. Scoring it compiles or loads the kernels."""
    return pd.DataFrame([dict.fromkeys(columns.scoring)], dtype=object)


def release_free_memory() -> None:
    """The allocators would keep what loading a run has freed, and each worker would hold that."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
