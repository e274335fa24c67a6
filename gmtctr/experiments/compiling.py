"""Compiles the kernels of a machine's first job on all its cores.

Helpers compile the feature blocks from the first on, which take longest, and the job from the last.
Whichever comes second to a kernel finds it in the cache.
"""

import logging
import subprocess
import sys
from dataclasses import replace
from inspect import getfile
from pathlib import Path

from gmtctr.batches.batch import Reads
from gmtctr.batches.loader import Loader
from gmtctr.compiled import has_kernels
from gmtctr.data.dataset import Dataset
from gmtctr.features.block import Block
from gmtctr.graph.recipe import GraphSettings
from gmtctr.graph.store.graph import Graph, GraphView
from gmtctr.graph.visibility import Visibility
from gmtctr.progress import counted
from gmtctr.quota import usable_cores

_MOST_HELPERS = 3


def compile_loader(loader: Loader, data_folder: Path, graph_folder: Path) -> None:
    reads = loader.reads
    if not reads.history or has_kernels(getfile(Block)):
        return
    logging.getLogger(__name__).info("  Compiling kernels. This is done once on each machine.")
    count, quiet = min(usable_cores() - 1, _MOST_HELPERS), subprocess.DEVNULL
    command = [sys.executable, "-P", "-m", __name__, str(data_folder), str(graph_folder)]
    helpers = [
        subprocess.Popen([*command, *reads.blocks[k::count]], stdout=quiet, stderr=quiet)
        for k in range(count)
    ]
    parts = [replace(reads, history=False), *map(_only, reads.blocks[::-1])]
    try:
        for part in counted(parts, len(parts), "Compiling"):
            Loader(loader.dataset, loader.view, part, 0).sample()
    finally:
        for helper in helpers:
            helper.kill()
            helper.wait()


def _only(block: str) -> Reads:
    return Reads(history=True, blocks=(block,))


def _help(data_folder: str, graph_folder: str, *blocks: str) -> None:
    dataset = Dataset.load(Path(data_folder))
    view = GraphView(Graph.load(Path(graph_folder)), GraphSettings(), Visibility("rolling", 0))
    for block in blocks:
        Loader(dataset, view, _only(block), 0).sample()


if __name__ == "__main__":
    _help(*sys.argv[1:])
