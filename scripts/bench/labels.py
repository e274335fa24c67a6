"""What label times cost: GMT's training rate and the graph's disk, as ratios to the log without.

python -m scripts.bench labels [--rows 1000000] [--outcomes 2] [--steps 100] [--rounds 5]

The log is simulated, and is a hard case. It has hubs and large tag groups, and its window is a
day. With outcomes, every row has something to reveal at its label time.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gmtctr.data.dataset import Dataset
from gmtctr.experiments.prepare import prepare
from gmtctr.graph.store.build import cached_graph
from scripts.bench.timing import compare, job_of, pin_to_one_core, training_rate

DAY, DAYS, TAGS = 86_400, 30, 40
LATE = ["data.label_time=buy_time", "data.window=1d"]


def write_log(folder: Path, rows: int, outcomes: int) -> list[str]:
    """Return the overrides that read it with no label times."""
    random, users, items = np.random.default_rng(0), rows // 50, rows // 100
    time = 1_700_000_000 + np.sort(random.integers(DAYS * DAY, size=rows))
    bought, wait = random.random(rows) < 0.2, 1 + (DAY - 2) * random.random(rows) ** 3
    measures = {f"outcome{k}": random.exponential(size=rows) for k in range(outcomes)}
    log = {
        "user": (users * random.random(rows) ** 2).astype(int),
        "item": (items * random.random(rows) ** 3).astype(int),
        "time": time,
        "device": random.choice(["phone", "tv", "web"], rows),
        "buy": bought,
        "buy_time": pd.Series(time + wait.astype(int), dtype="Int64").where(bought),
    }
    pd.DataFrame(log | measures).to_parquet(folder / "log.parquet")
    tags = ["|".join(f"t{tag}" for tag in own) for own in random.integers(TAGS, size=(items, 3))]
    pd.DataFrame({"item": range(items), "tags": tags}).to_parquet(folder / "items.parquet")
    data = {"root": folder, "path": "log.parquet", "items": "items.parquet", "label": "buy"}
    data |= {column: column for column in ("user", "item", "time")}
    data |= {"context": "[device]", "outcomes": f"[{','.join(measures)}]"}
    return ["model=gmt", "data=log", *(f"data.{key}={value}" for key, value in data.items())]


def graph_bytes(overrides: list[str]) -> int:
    job = job_of(overrides)
    prepared = prepare(job.data)
    folder = cached_graph(prepared, Dataset.load(prepared), job.graph)
    return sum(path.stat().st_size for path in folder.rglob("*.npy"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--outcomes", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    pin_to_one_core()
    with tempfile.TemporaryDirectory() as name:
        plain = write_log(Path(name), options.rows, options.outcomes)
        both = [*plain, *LATE], plain
        late, other = map(graph_bytes, both)
        print(f"Graph, MB: {late / 1e6:,.1f} against {other / 1e6:,.1f}; {late / other:.2f} times")
        with_times, without = (partial(training_rate, each, options.steps) for each in both)
        compare("GMT with label times, rows/s", with_times, without, options.rounds)
