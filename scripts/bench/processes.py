"""Train in several processes of one thread and in one such process, alternately.

python -m scripts.bench processes data=kuairand data.root=DIR [--processes 2] [--rounds 3] [--whole]

Each run is confined to as many cores as it has processes. It needs Linux.
"""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import mean, median
from typing import Any

import gmtctr


def train(overrides: list[str], processes: int, seed: int) -> dict[str, Any]:
    cores = os.sched_getaffinity(0)
    trainer = {"processes": processes, "threads": 1, "device": "cpu"}
    os.sched_setaffinity(0, sorted(cores)[:processes])
    try:
        with tempfile.TemporaryDirectory() as folder:
            return gmtctr.train(*overrides, trainer=trainer, seed=seed, out=Path(folder, "run"))
    finally:
        os.sched_setaffinity(0, cores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="each with its own seed")
    parser.add_argument("--steps", type=int, default=120)
    parser.add_argument("--whole", action="store_true", help="train to the end, and compare AUC")
    options = parser.parse_args()
    if not 1 < options.processes <= len(os.sched_getaffinity(0)):
        parser.error("--processes must be from 2 up to the number of cores")
    overrides = options.overrides + [f"trainer.max_steps={options.steps}"] * (not options.whole)
    pairs = []
    for seed in range(options.rounds):
        pairs.append([train(overrides, count, seed) for count in (1, options.processes)])
        for count, run in zip((1, options.processes), pairs[-1], strict=True):
            areas = f"  valid AUC {run['valid']['auc']:.4f}  test AUC {run['test']['auc']:.4f}"
            rate = f"{run['train_rows_per_second']:,.0f} rows/s"
            print(f"seed {seed}, {count} process(es): {rate}{areas * options.whole}", flush=True)
    ratios = [many["train_rows_per_second"] / one["train_rows_per_second"] for one, many in pairs]
    print(f"{median(ratios):.2f} times the rate of one ({min(ratios):.2f} to {max(ratios):.2f})")
    for part in ("valid", "test") if options.whole else ():
        gap = mean(many[part]["auc"] - one[part]["auc"] for one, many in pairs)
        print(f"{part} AUC {gap:+.4f}")
