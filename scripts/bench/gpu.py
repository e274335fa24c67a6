"""Runs the tests that need a GPU, and times GMT, DeepFM and scoring on it against the CPU.

    python -m scripts.bench gpu [--steps 150] [--device cuda]

It is meant to take under ten minutes on a new machine. The log is simulated. With --device cpu it
only checks itself.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import gmtctr
from scripts.bench.release import CHECKOUT
from scripts.bench.timing import compare, seconds_of, training_rate

JOB = ["data=simulated", "data.simulate.rows=100000", "data.split.fractions=[0.96,0.02,0.02]"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    devices, status = (options.device, "cpu"), 0
    if options.device != "cpu":
        tests = ["tests/nn", "tests/training", "tests/experiments/test_processes.py"]
        chosen = [sys.executable, "-m", "pytest", "-q", "--gpu", "-k", "cuda or gpu", *tests]
        status = subprocess.run(chosen, cwd=CHECKOUT, check=False).returncode
    for model in ("gmt", "deepfm"):
        jobs = ([*JOB, f"model={model}", f"trainer.device={device}"] for device in devices)
        rates = (partial(training_rate, job, options.steps) for job in jobs)
        compare(f"{model} on {options.device} against the CPU, rows/s", *rates, 1)
    with tempfile.TemporaryDirectory() as scratch:
        gmtctr.train(*JOB, "trainer.max_steps=5", out=(run := Path(scratch, "run")))
        rows = pd.read_parquet(run / "predictions.parquet").sample(20_000, replace=True)
        rows = pd.DataFrame({"user_id": rows["user"], "video_id": rows["item"], "surface": "feed"})
        ours, theirs = (gmtctr.Predictor(run, device=device) for device in devices)
        with ours, theirs:
            np.testing.assert_allclose(ours.score(rows), theirs.score(rows), atol=1e-4)
            rates = (
                lambda own=own: len(rows) / seconds_of(own.score, rows) for own in (ours, theirs)
            )
            compare(f"Scoring on {options.device} against the CPU, rows/s", *rates, 3)
    sys.exit(status)
