"""What a row costs the loader when its user or its item has a million edges, on a simulated log.

python -m scripts.bench hubs

Ordinary users and items have about 300 edges, which is enough to fill every window. The hub user
stops clicking early, as the worst case for a list of latest clicks. Every item has the tag `all`.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from gmtctr.cli.tables import print_table
from gmtctr.config.compose import compose_job
from gmtctr.data.dataset import TEST
from gmtctr.experiments.job import open_loader

HUB, ORDINARY, OTHERS = 1_000_000, 4_000, 200_000  # edges; users, and items; rows between those
BATCH, ROUNDS = 256, 20
READERS = {
    "GMT": {"model": "gmt"},
    "counters": {"model": "lr", "features.history": True},
    "sequences": {"model": "din"},
}


def write_files(folder: Path) -> None:
    random, rows = np.random.default_rng(0), 2 * HUB + OTHERS
    user, item = random.integers(1, ORDINARY + 1, (2, rows))
    user[:HUB], item[HUB : 2 * HUB] = 0, 0
    when = random.permutation(rows)
    click = (random.random(rows) < 0.3) & ((user > 0) | (when < rows / 10))
    log = {"user": user, "item": item, "time": 1_700_000_000 + when, "click": click}
    pd.DataFrame(log).to_parquet(folder / "log.parquet")
    tags = [f"all|t{number % 50}" for number in range(ORDINARY + 1)]
    pd.DataFrame({"item": range(len(tags)), "tags": tags}).to_parquet(folder / "items.parquet")


def microseconds(choices: dict, folder: Path) -> dict[str, float]:
    """Of CPU time for a row, by its kind. Kinds take turns, and the median batch counts."""
    data = {"root": str(folder), "path": "log.parquet", "items": "items.parquet", "label": "click"}
    data |= {column: column for column in ("user", "item", "time")}
    job = compose_job({"data": "log", **choices} | {f"data.{k}": v for k, v in data.items()})
    loader = open_loader(job)[0]
    log = loader.dataset.log
    test = log.rows_of(TEST)
    user, item = (ends[test] == np.bincount(ends).argmax() for ends in (log.user, log.item))
    kinds = {"ordinary": test[~user & ~item], "hub user": test[user], "hub item": test[item]}
    random, times = np.random.default_rng(0), {kind: [] for kind in kinds}
    for _ in range(ROUNDS):
        for kind, rows in kinds.items():
            batch, started = random.choice(rows, BATCH), time.process_time()
            loader.scoring(log, batch)
            times[kind].append((time.process_time() - started) / BATCH * 1e6)
    return {kind: float(np.median(found)) for kind, found in times.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        write_files(Path(name))
        found = {reader: microseconds(choices, Path(name)) for reader, choices in READERS.items()}
    print_table(
        ["µs a row", *found["GMT"]],
        [
            [reader, *(f"{cost:.1f} ({cost / own['ordinary']:.2f}×)" for cost in own.values())]
            for reader, own in found.items()
        ],
    )
