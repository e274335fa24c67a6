"""Scores a folder on a Ray cluster on loopback, with two workers against one.

    python -m scripts.bench cluster [--parts 16] [--rows 15000] [--rounds 3]

The log is simulated. Each of two nodes has one CPU, and every other time one of them is reserved.
A first pass warms the workers. Plain processes then score the same parts, which shows what a second
core is worth on this machine.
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
from scripts.bench.timing import compare, seconds_of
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
    parser.add_argument("--rounds", type=int, default=3)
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
            add_node()

            def rate(workers: int) -> float:
                idle = [ray.util.placement_group([{"CPU": 1}]) for _ in range(2 - workers)]
                ray.get([reserved.ready() for reserved in idle])
                score("warm")
                seconds = seconds_of(score, "parts")
                for reserved in idle:
                    ray.util.remove_placement_group(reserved)
                return options.parts * options.rows / seconds

            title = "Two workers against one (target: 1.7), rows/s"
            compare(title, partial(rate, 2), partial(rate, 1), options.rounds)
            ray.shutdown()
        parts = sorted(Path(scratch, "parts").iterdir())[:6]
        one, two = (plain_seconds(run, parts, processes) for processes in (1, 2))
    print(f"Two plain processes score {one / two:.2f} times as many as one.")
