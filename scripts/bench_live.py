"""Times ranking and adding through `Predictor`, on copies of runs.

    python scripts/bench_live.py [RUN ...]

With no run, it trains GMT for one step on two simulated logs, one ten times as long as the other.
An addition should cost the same in both. Its time includes the journal's commit to disk.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

import gmtctr
from gmtctr.runs.folder import Run
from gmtctr.storage import cache_root

SIZES = (50_000, 500_000)
DAY = 86_400 * 10**6


def milliseconds(call: Callable[..., object], arguments: list[tuple]) -> np.ndarray:
    taken = []
    for given in arguments:
        start = perf_counter()
        call(*given)
        taken.append(1000 * (perf_counter() - start))
    return np.array(taken)


def measure(run: Path) -> dict[str, float]:
    dataset, random = Run.skim(run).dataset(), np.random.default_rng(0)
    data, log = dataset.settings, dataset.log
    known = zip(dataset.context.fields, dataset.context.fitted, strict=True)
    context = {field.name: values["value"][0].as_py() for field, values in known}
    now = int(log.time[-1])

    def ids(role: str, count: int) -> list[str]:
        """As often as they are in the log, so that hubs get their share."""
        nodes = getattr(log, role)[random.integers(len(log), size=count)]
        return dataset.entities[role].ids.take(nodes).to_pylist()

    def events(count: int, late: int = 0, new: bool = False) -> tuple[pd.DataFrame]:
        nonlocal now
        now += count
        time = pd.to_datetime(now - late - np.arange(count), unit="us").astype(str)
        users = [f"new {now - k}" for k in range(count)] if new else ids("user", count)
        rows = {data.user: users, data.item: ids("item", count), data.time: time, **context}
        label = {data.label: random.integers(2, size=count)} if data.label else {}
        return (pd.DataFrame(rows | label),)

    def ranking(name: str) -> dict[str, float]:
        pages = [(user, ids("item", 100), context) for user in ids("user", 310)]
        taken = milliseconds(predictor.rank, pages)[10:]
        return {f"{name}, median": np.median(taken), f"{name}, 99%": np.quantile(taken, 0.99)}

    with gmtctr.Predictor(run) as predictor:
        figures = ranking("rank 100")
        figures["first event"] = milliseconds(predictor.add_events, [events(1)])[0]
        for name, repeats, shape in [
            ("1 event", 50, (1,)),
            ("100 events", 20, (100,)),
            ("10,000 events", 2, (10_000,)),
            ("100 events of new users", 10, (100, 0, True)),
            ("1 event, an hour late", 20, (1, DAY // 24)),
            ("1 event, a week late", 10, (1, 7 * DAY)),
        ]:
            batches = [events(*shape) for _ in range(repeats)]
            figures[name] = np.median(milliseconds(predictor.add_events, batches))
        figures |= ranking("rank 100 after those")
    figures["open after those"] = milliseconds(lambda: gmtctr.Predictor(run).close(), [()])[0]
    return figures


def main(runs: list[str]) -> None:
    cache_root().mkdir(parents=True, exist_ok=True)
    figures = {}
    with tempfile.TemporaryDirectory(dir=cache_root()) as scratch:
        for number, given in enumerate(runs or SIZES):
            run = Path(scratch) / str(number)
            if isinstance(given, int):
                short = "trainer.max_steps=1", "data.split.fractions=[0.98,0.01,0.01]"
                gmtctr.train(f"data.simulate.rows={given}", *short, out=run)
                given = f"{given:,} simulated rows"
            elif Path(given, "journal").exists():
                sys.exit(f"{given} has a journal, which would change the figures.")
            else:
                shutil.copytree(Path(given), run)
            figures[given] = measure(run)
    print("Milliseconds", pd.DataFrame(figures).round(1).to_string(), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
