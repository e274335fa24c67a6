"""Scores a folder on a Ray cluster on loopback, with two workers against one.

    python -m scripts.bench cluster [--parts 16] [--rows 15000]

The log is simulated. Each node has one CPU, and a first pass warms its worker. Plain processes
then score the same parts, which shows what a second core is worth on this machine.
"""

import argparse
import multiprocessing
import os
import tempfile
import uuid
from functools import partial
from pathlib import Path

import pandas as pd

import gmtctr
from scripts.bench.timing import seconds_of
from tests.services import ray_cluster


def plain_seconds(run: Path, parts: list[Path], processes: int) -> float:
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        work = partial(gmtctr.predict, run)
        pool.map(work, parts[:processes], 1)
        return seconds_of(pool.map, work, parts, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", type=int, default=16)
    parser.add_argument("--rows", type=int, default=15_000, help="in each part")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        gmtctr.train(
            "trainer.max_steps=5", "data.keep=[surface]", out=(run := Path(scratch, "run"))
        )
        rows = pd.read_parquet(run / "predictions.parquet", columns=["user", "item", "surface"])
        rows = rows.rename(columns={"user": "user_id", "item": "video_id"})
        for name, size in {"warm": 200, "parts": options.rows}.items():
            Path(scratch, name).mkdir()
            for part in range(options.parts):
                drawn = rows.sample(size, replace=True, random_state=part)
                drawn.to_parquet(Path(scratch, name, f"{part}.parquet"), index=False)

        def score(name: str) -> None:
            gmtctr.predict(run, Path(scratch, name), Path(scratch, uuid.uuid4().hex), engine="ray")

        with ray_cluster() as add_node:
            import ray

            ray.init(logging_level="ERROR")
            rates = []
            for workers in (1, 2):
                for _ in range(2):
                    score("warm")
                rates.append(options.parts * options.rows / seconds_of(score, "parts"))
                print(f"{workers} worker(s): {rates[-1]:,.0f} rows a second")
                if workers == 1:
                    add_node()
            ray.shutdown()
        parts = sorted(Path(scratch, "parts").iterdir())[:6]
        one, two = (plain_seconds(run, parts, processes) for processes in (1, 2))
    print(f"Two score {rates[1] / rates[0]:.2f} times as many rows a second (target: 1.7).")
    print(f"Two plain processes score {one / two:.2f} times as many as one.")
