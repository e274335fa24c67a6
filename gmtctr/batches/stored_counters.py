"""Computes the counters of a log's rows once, for all epochs, seeds and models that read them."""

from contextlib import closing
from inspect import getfile
from pathlib import Path

import numpy as np

from gmtctr.batches.loader import Loader, in_batches
from gmtctr.batches.pool import LoaderPool
from gmtctr.features.block import ROW_BLOCKS
from gmtctr.memory import usable_memory
from gmtctr.storage import access_of, cached, fingerprint, source_code

MOST_BYTES = 4e9  # on disk, and mapped into memory
LEAST_ROWS = 5000  # Fewer take less time than an entry of the cache does.
_FILE = "counters.float32"


def stored_counters(loader: Loader, graph_folder: Path, threads: int) -> np.ndarray | None:
    """(log rows, counters); or None if they are too many, or a block of the user's may change."""
    log, view, blocks = loader.dataset.log, loader.view, loader.reads.blocks
    shape, builders = (len(log), loader.counter_count), [ROW_BLOCKS.find(name) for name in blocks]
    if not (view and shape[1] and len(log) >= LEAST_ROWS):
        return None
    is_ours = all(builder.__module__.startswith("gmtctr.features.rows.") for builder in builders)
    if not is_ours or 4 * shape[0] * shape[1] > min(MOST_BYTES, usable_memory() / 4):
        return None

    def build(folder: Path) -> None:
        with closing(LoaderPool(loader, threads * (threads > 1))) as pool:
            found = pool.map(Loader.counters_of, in_batches(np.arange(len(log)), 2048))
            with (folder / _FILE).open("wb") as file:
                file.writelines(counters.data for counters in found)

    code = [source_code(getfile(builder)) for builder in builders]
    key = fingerprint(graph_folder.name, blocks, repr(view.visibility), code)
    folder = cached("counters", key, build, __file__, access_of(graph_folder))
    return np.asarray(np.memmap(folder / _FILE, np.float32, "r", shape=shape))
