"""Maps a graph in large pages, which spares its scattered reads most walks of the page tables."""

import mmap
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from gmtctr.memory import usable_memory

_SMALL = 100e6  # bytes, below which there is nothing to gain


def ask_for_huge_pages(mapped: Collection[np.ndarray]) -> None:
    """For arrays from `map_arrays`. Not if they may leave memory: a miss reads its whole page."""
    size = sum(array.nbytes for array in mapped)
    if hasattr(mmap, "MADV_HUGEPAGE") and _SMALL < size < 0.6 * usable_memory():
        with suppress(OSError):  # Linux was built without them
            for array in mapped:
                array.base.base.madvise(mmap.MADV_HUGEPAGE)  # type: ignore[union-attr]
