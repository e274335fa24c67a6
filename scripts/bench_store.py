"""Times writes to an event store, and rankings while a large addition is applied.

    python scripts/bench_store.py [ROWS_OF_THE_LOG [ROWS_ADDED]]

It trains GMT for one step on a simulated log. Writes are timed one by one, and in eights as the
server gathers them. The longest ranking during the addition is set against the usual one.
"""

import gc
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
import pandas as pd

import gmtctr
from gmtctr.inference.adding import Addition, add_many
from gmtctr.io.frames import Records
from gmtctr.runs.folder import Run
from gmtctr.storage import cache_root


def measure(run: Path, store: Path, added: int) -> None:
    dataset, random, numbers = Run.skim(run).dataset(), np.random.default_rng(0), count()
    data, log = dataset.settings, dataset.log

    def ids(role: str, rows: int) -> list[str]:
        nodes = getattr(log, role)[random.integers(len(log), size=rows)]
        return dataset.entities[role].ids.take(nodes).to_pylist()

    def events(rows: int) -> pd.DataFrame:
        own = np.fromiter(numbers, int, rows)
        time = pd.to_datetime(log.time[-1] + 1 + own, unit="us").astype(str)
        cells = {data.user: ids("user", rows), data.item: ids("item", rows), data.time: time}
        cells |= {data.label: random.integers(2, size=rows), "surface": "feed", "event_id": own}
        return pd.DataFrame(cells).astype(object)

    def request(rows: pd.DataFrame) -> Addition:
        return Addition(Records(tuple(rows), rows.to_numpy().tolist()))

    def ranking() -> float:
        page = ids("user", 1)[0], ids("item", 100), {"surface": "feed"}
        start = perf_counter()
        predictor.rank(*page)
        return 1000 * (perf_counter() - start)

    with gmtctr.Predictor(run, events=store) as predictor, ThreadPoolExecutor(1) as pool:
        predictor.add_events(events(1))
        for size in (1, 8):
            groups = [[request(events(1)) for _ in range(size)] for _ in range(50)]
            start = np.array([perf_counter(), process_time()])
            for frames in groups:
                add_many(predictor._scorer, frames)
            wall, cpu = (np.array([perf_counter(), process_time()]) - start) * 1000 / (50 * size)
            print(f"Single events, {size} to a commit: {wall:.2f} ms each, {cpu:.2f} ms of CPU")
        gc.freeze()  # as in the server
        usual = np.median([ranking() for _ in range(50)])
        adding, taken, begun = pool.submit(predictor.add_events, events(added)), [], perf_counter()
        while not adding.done() or not taken:
            taken.append(ranking())
        print(f"{adding.result().added:,} rows took {perf_counter() - begun:.1f} s to add.")
        print(
            f"Rankings meanwhile: median {np.median(taken):.0f} ms, longest {max(taken):.0f} ms, "
            f"which is {max(taken) / usual:.0f} times the usual {usual:.1f} ms"
        )


def main(rows: int = 100_000, added: int = 300_000) -> None:
    cache_root().mkdir(parents=True, exist_ok=True)
    sys.setswitchinterval(0.0001)  # as in the server
    with tempfile.TemporaryDirectory(dir=cache_root()) as scratch:
        short = "trainer.max_steps=1", "data.split.fractions=[0.98,0.01,0.01]"
        gmtctr.train(f"data.simulate.rows={rows}", *short, out=(run := Path(scratch, "run")))
        measure(run, Path(scratch, "events.db"), added)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
