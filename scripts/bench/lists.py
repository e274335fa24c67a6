"""Times a recommendation over HTTP: against a ranking of 100, and in a catalogue of a million.

    python -m scripts.bench lists [--items 10000 1000000] [--seconds 10]

The logs are simulated and equally long. Their items are drawn from the whole catalogue.
"""

import argparse
import os
import tempfile
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd

import gmtctr
from scripts.bench.serve import CANDIDATES, in_turn, in_words
from scripts.served import Wire, served

ROWS, USERS = 200_000, 8000


def trained(folder: Path, items: int) -> Path:
    random = np.random.default_rng(0)
    log = {"user": random.integers(USERS, size=ROWS), "time": 1_700_000_000 + 3 * np.arange(ROWS)}
    log["item"] = (items ** random.random(ROWS)).astype(int)  # as Zipf's law has it
    log["click"] = (random.random(ROWS) < 0.3).astype(int)
    table = {
        "item": np.arange(items),
        "genre": np.char.add("g", (np.arange(items) % 20).astype(str)),
    }
    data = {"path": pd.DataFrame(log), "items": pd.DataFrame(table), "label": "click"}
    data |= {role: role for role in ("user", "item", "time")}
    split = "data.split.fractions=[0.99,0.005,0.005]"
    gmtctr.train("trainer.max_steps=5", split, data=data, out=(run := folder / str(items)))
    with gmtctr.Predictor(run) as predictor:
        predictor.recommend(0)  # which fits its blend
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, nargs=2, default=[10_000, 1_000_000])
    parser.add_argument("--seconds", type=float, default=10, help="of load on each route")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    random = np.random.default_rng(1)
    lists = [Wire.request("recommend", {"user": user}) for user in range(500)]
    candidates = (options.items[0] ** random.random((500, CANDIDATES))).astype(int).tolist()
    rankings = [Wire.request("rank", {"user": k, "items": own}) for k, own in enumerate(candidates)]
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        runs = (trained(Path(scratch), items) for items in options.items)
        small, large = (stack.enter_context(served(run))[1] for run in list(runs))
        urls = {"ranking": small, "list": small, "list, large catalogue": large}
        requests = iter([rankings, lists, lists])
        found = in_turn(urls, lambda: cycle(next(requests)), 1, options.seconds)
    for name, seconds in found.items():
        print(f"A {name}: {in_words(seconds)}")
    ranking, one, other = map(np.median, found.values())
    print(f"A list takes {one / ranking:.2f} times a ranking (target: 3).")
    print(f"In the large catalogue it takes {other / one:.2f} times as long (target: 1.5).")
