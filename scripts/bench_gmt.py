"""Time GMT's training step, part by part, beside a bare Transformer; or measure a run's memory.

python scripts/bench_gmt.py data=kuairand data.root=DIR [--steps 60] [--memory]
"""

import argparse
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import gmtctr
from gmtctr.config.compose import compose_job
from gmtctr.config.overrides import parse_overrides
from gmtctr.data.dataset import TRAIN
from gmtctr.graph.counters import RowCounters
from gmtctr.graph.masks import MaskBuilder
from gmtctr.graph.node_features import NodeFeatures
from gmtctr.graph.sampler import Sampler
from gmtctr.runs.scorers import build_model, in_batches
from gmtctr.training.job import open_loader
from gmtctr.training.stepper import Stepper

PARTS = {
    "sampling and induced edges": Sampler,
    "masks": MaskBuilder,
    "node features": NodeFeatures,
    "row counters": RowCounters,
}
WARM_UP = 3
seconds: Counter[str] = Counter()


def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments)
        seconds[name] += time.perf_counter() - start
        return result

    return wrapper


def bare_step(rows: int) -> Callable[[], None]:
    """PyTorch's encoder on 40 nodes of width 32, with no sampling, embedding or mask."""
    network = nn.Sequential(
        *(nn.TransformerEncoderLayer(32, 4, 64, 0.0, batch_first=True) for _ in range(2))
    )
    adam, x = torch.optim.Adam(network.parameters()), torch.randn(rows, 40, 32).requires_grad_()

    def step() -> None:
        adam.zero_grad()
        network(x)[..., 0].mean(1).square().mean().backward()
        adam.step()

    return step


def time_steps(overrides: list[str], steps: int) -> None:
    torch.set_num_threads(1)
    job = compose_job({key: one for key, (one,) in parse_overrides(overrides, False).items()})
    for name, part in PARTS.items():
        part.__call__ = timed(name, part.__call__)
    loader, size = open_loader(job)[0], job.trainer.batch_size
    learn = timed("network", Stepper(build_model(job.model, loader.inputs), job.trainer).step)
    ours = timed("whole step", lambda rows: learn(loader.training(rows, 0, None)))
    peer = timed("bare Transformer", bare_step(size))
    order = np.random.default_rng(0).permutation(loader.dataset.log.rows_of(TRAIN))
    batches = in_batches(order, size)[: WARM_UP + steps]
    for number, rows in enumerate(batches):
        if number == WARM_UP:
            seconds.clear()
        ours(rows)
        peer()
    done, whole = sum(map(len, batches[WARM_UP:])), seconds["whole step"]
    print(f"{'One thread':28}{'µs a row':>10}{'of the step':>13}")
    for name, spent in seconds.items():
        print(f"{name:28}{spent / done * 1e6:10.0f}{spent / whole:13.0%}")
    print(f"{done / whole:,.0f} rows/s: {seconds['bare Transformer'] / whole:.2f} times the peer")


def measure_run(overrides: list[str]) -> None:
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        gmtctr.train(*overrides, out=Path(folder) / "run")
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(f"{time.perf_counter() - start:,.0f} s; peak resident memory {peak / 1e9:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--memory", action="store_true", help="of one whole run, with its time")
    options = parser.parse_args()
    if options.memory:
        measure_run(options.overrides)
    else:
        time_steps(options.overrides, options.steps)


if __name__ == "__main__":
    main()
