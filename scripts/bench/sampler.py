"""Sample neighbourhoods beside PyG's temporal LinkNeighborLoader, on one core.

python -m scripts.bench sampler data=kuairand data.root=DIR [--python PYTHON] [--rounds 5]

PYTHON runs the peer, and needs torch_geometric, pyg-lib (conda-forge has it) and safetensors.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from gmtctr.batches.loader import in_batches
from gmtctr.data.dataset import TRAIN
from gmtctr.experiments.job import open_loader
from gmtctr.graph.export.files import write_pyg
from gmtctr.graph.export.pyg import to_pyg
from gmtctr.graph.sampling.sampler import Sampler, roots_of
from gmtctr.graph.store.graph import Graph, GraphView
from scripts.bench.timing import compare, job_of, pin_to_one_core

BATCHES = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    pin_to_one_core()
    job = job_of(options.overrides)
    loader, _, graph_folder = open_loader(job)
    dataset, graph, size = loader.dataset, Graph.load(graph_folder), job.trainer.batch_size
    log, sample, visibility = dataset.log, Sampler(graph, job.graph), job.visibility_in(dataset)
    rows = np.random.default_rng(0).permutation(log.rows_of(TRAIN))[: BATCHES * size]
    roots = np.stack([log.user[rows], log.item[rows], log.time[rows]])

    def nodes() -> int:
        parts = (roots[:, part] for part in in_batches(np.arange(len(rows)), size))
        return sum(sample(roots_of(graph, visibility, *part)).size.sum() for part in parts)

    def ours() -> float:
        start = time.perf_counter()
        return nodes() / (time.perf_counter() - start)

    mean = nodes() / len(rows)
    with tempfile.TemporaryDirectory() as folder:
        write_pyg(to_pyg(GraphView(graph, job.graph, visibility), dataset), Path(folder))
        np.save(Path(folder, "roots.npy"), roots - 1)  # nodes from 0; times that are visible
        script = Path(__file__).with_name("pyg_loader.py")
        command = [options.python, script, folder, str(size), str(mean)]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as peer:

            def theirs() -> float:
                print(file=peer.stdin, flush=True)
                return float(peer.stdout.readline())

            if not (chosen := peer.stdout.readline()):
                sys.exit("The peer did not start. Give --python an interpreter with pyg-lib.")
            print(f"Ours: {mean:.1f} nodes a row. PyG: {chosen}", end="")
            compare("nodes/s", ours, theirs, options.rounds)
