"""Train GMT beside a bare Transformer on one core, and time its parts; or measure a run's memory.

python -m scripts.bench gmt data=kuairand data.root=DIR [--steps 100] [--rounds 5] [--memory]

With --without NAME ..., the peer is GMT itself without those feature blocks, or without "curves".
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

import gmtctr
from gmtctr.batches.loader import Loader
from gmtctr.batches.pool import LoaderPool
from gmtctr.experiments.job import open_loader
from gmtctr.features.counters import RowCounters
from gmtctr.features.masks import MaskBuilder
from gmtctr.features.node_features import NodeFeatures
from gmtctr.graph.sampling.sampler import Sampler
from gmtctr.runs.fitted import build_model
from gmtctr.training.distributed.process_group import ProcessGroup
from gmtctr.training.feeding.feed import BatchFeed
from gmtctr.training.step import Stepper
from scripts.bench.timing import compare, job_of, pin_to_one_core, training_rate

STEP = "the network and its update"
PARTS = {
    "sampling and induced edges": Sampler,
    "masks": MaskBuilder,
    "node features": NodeFeatures,
    "row counters": RowCounters,
}
BATCH, WARM_UP = 256, 5


def bare_rate(steps: int) -> float:
    """PyTorch's encoder on 40 nodes of width 32, with no sampling, embedding or mask."""
    network = nn.Sequential(
        *(nn.TransformerEncoderLayer(32, 4, 64, 0.0, batch_first=True) for _ in range(2))
    )
    adam, x = torch.optim.Adam(network.parameters()), torch.randn(BATCH, 40, 32).requires_grad_()
    ends = []
    for _ in range(WARM_UP + steps):
        adam.zero_grad()
        network(x)[..., 0].mean(1).square().mean().backward()
        adam.step()
        ends.append(time.perf_counter())
    return BATCH * steps / (ends[-1] - ends[WARM_UP - 1])


def cpu_rate(overrides: list[str], steps: int) -> Callable[[], float]:
    """A function that trains for so many more steps, and gives the rows for each CPU second."""
    job, cpu = job_of(overrides), torch.device("cpu")
    loader = open_loader(job)[0]
    feed = BatchFeed(LoaderPool(loader), job.trainer, job.seed, cpu, ProcessGroup())
    stepper = Stepper(build_model(job.model, loader.inputs), job.trainer, feed.epoch_rows)

    def train() -> float:
        start, rows = time.process_time(), 0
        for own in feed.batches(range(stepper.steps, stepper.steps + steps)):
            stepper.step(own.batch, own.weight)
            rows += own.rows
        return rows / (time.process_time() - start)

    train()  # which compiles the kernels
    return train


def compare_without(overrides: list[str], names: list[str], steps: int, rounds: int) -> None:
    kept = ",".join(block for block in job_of(overrides).features.blocks if block not in names)
    plain = [*overrides, f"features.blocks=[{kept}]"]
    plain += ["model.counter_pieces=0"] * ("curves" in names)
    compare("GMT, rows a CPU second", cpu_rate(overrides, steps), cpu_rate(plain, steps), rounds)


def rate_of_script(path: str) -> float:
    return float(subprocess.check_output([sys.executable, path]))


def time_parts(overrides: list[str], steps: int) -> None:
    """Their shares of the training steps. What they do for validation is left out."""
    seconds, running = Counter[str](), []

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any) -> Any:
            running.append(name)
            start, result = time.perf_counter(), function(*arguments)
            if running[0] == STEP:
                seconds[name] += time.perf_counter() - start
            running.pop()
            return result

        return wrapper

    for name, part in PARTS.items():
        part.__call__ = timed(name, part.__call__)
    Loader.training = timed("all loading", Loader.training)
    Stepper.step = timed(STEP, Stepper.step)
    training_rate(overrides, steps)
    whole = seconds[STEP]  # a step fills the next one's batch
    seconds[STEP] -= seconds["all loading"]
    for name, spent in seconds.items():
        print(f"{name:28}{spent / whole:5.0%}")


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
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peer", help="another peer: a Python file that prints its rows a second")
    parser.add_argument("--memory", action="store_true", help="of one whole run, with its time")
    parser.add_argument("--without", nargs="+", help="blocks, or curves, that the peer lacks")
    options = parser.parse_args()
    if options.memory:
        return measure_run(options.overrides)
    pin_to_one_core()
    if options.without:
        return compare_without(options.overrides, options.without, options.steps, options.rounds)
    ours = partial(training_rate, options.overrides, options.steps)
    peer = partial(rate_of_script, options.peer) if options.peer else partial(bare_rate, 60)
    compare("GMT, rows/s", ours, peer, options.rounds)
    return time_parts(options.overrides, options.steps)
