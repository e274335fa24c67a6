"""What the benchmarks against a peer share."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import gmtctr
from gmtctr.config.compose import compose_job
from gmtctr.config.overrides import parse_overrides
from gmtctr.experiments.job import Job


def pin_to_one_core() -> None:
    """For every thread started from now on, and for child processes."""
    torch.set_num_threads(1)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def job_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    return parser


def job_of(overrides: list[str]) -> Job:
    return compose_job({key: one for key, (one,) in parse_overrides(overrides, False).items()})


def training_rate(overrides: list[str], steps: int) -> float:
    """`train_rows_per_second` of a real run of so many steps."""
    short = f"trainer.max_steps={steps}", "trainer.validations_per_epoch=1"
    with tempfile.TemporaryDirectory() as folder:
        return gmtctr.train(*overrides, *short, out=Path(folder) / "run")["train_rows_per_second"]


def seconds_of(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def compare(title: str, ours: Callable[[], float], peer: Callable[[], float], rounds: int) -> None:
    """Take the two figures in turn, and print their medians and ratios."""
    pairs = [(ours(), peer()) for _ in range(rounds)]
    own, other = map(statistics.median, zip(*pairs, strict=True))
    ratios = [a / b for a, b in pairs]
    print(
        f"{title}: {own:,.0f} against {other:,.0f}; {statistics.median(ratios):.2f} times "
        f"(from {min(ratios):.2f} to {max(ratios):.2f})"
    )
