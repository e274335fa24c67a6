"""What vectors cost: the memory to prepare many items, and GMT's rate with them against without.

python -m scripts.bench content FOLDER [--items 1000000] [--length 384] [--steps 100] [--rounds 5]

The simulated files stay in FOLDER. The log has as many rows as there are items, and popularity
falls with an item's rank, so that many rows have an item with little history. Those are the dear
ones, as they search for their nearest items. The memory is the process's peak, with mapped files.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gmtctr.data.dataset import Dataset
from gmtctr.experiments.prepare import prepare
from gmtctr.graph.store.build import cached_graph
from gmtctr.storage import staged
from scripts.bench.timing import compare, job_of, pin_to_one_core, training_rate

GROUP = 20_000  # items in a row group of the Parquet file
HELD_OUT = 5_000  # validation rows, and test rows


def simulate(folder: Path, items: int, length: int) -> None:
    random = np.random.default_rng(0)
    centres = random.normal(size=(200, length)).astype(np.float32)
    schema = pa.schema({"item": pa.int64(), "embedding": pa.list_(pa.float32())})
    log = {
        "user": random.integers(items // 50 + 1, size=items),
        "item": (items * random.random(items) ** 4).astype(int),
        "time": 1_700_000_000 + np.arange(items),
        "click": (random.random(items) < 0.2).astype(int),
    }
    with staged(folder) as draft:
        draft.mkdir()
        pq.write_table(pa.table(log), draft / "log.parquet")
        with pq.ParquetWriter(draft / "items.parquet", schema, use_dictionary=False) as file:
            for ids in np.split(np.arange(items), range(GROUP, items, GROUP)):
                vectors = centres[ids % 200] + random.standard_normal((len(ids), length), "f4")
                lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), length)
                file.write_table(pa.table([ids, lists], schema=schema))


def measure(overrides: list[str], cache: str) -> str:
    os.environ["GMTCTR_CACHE"], job, start = cache, job_of(overrides), time.perf_counter()
    folder = prepare(job.data)
    middle = time.perf_counter()
    cached_graph(folder, Dataset.load(folder), job.graph)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    size = sum(path.stat().st_size for path in folder.rglob("*"))
    return (
        f"data set {middle - start:,.0f} s, graph {time.perf_counter() - middle:,.0f} s; "
        f"peak memory {peak / 1e9:.2f} GB; the data set takes {size / 1e9:.2f} GB on disk"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--length", type=int, default=384)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5, help="of training; 0 measures only memory")
    options = parser.parse_args()
    if not (root := options.folder / f"{options.items}x{options.length}").exists():
        simulate(root, options.items, options.length)
    share = min(HELD_OUT / options.items, 0.1)
    files = {"root": root, "path": "log.parquet", "items.path": "items.parquet", "label": "click"}
    files |= {name: name for name in ("user", "item", "time")}
    files["split.fractions"] = f"[{1 - 2 * share},{share},{share}]"
    vectors = ["model=gmt", "data=log", *(f"data.{key}={value}" for key, value in files.items())]
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as empty_cache,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        found = pool.submit(measure, vectors, empty_cache).result()
    print(f"{options.items:,} items with {options.length} floats: {found}", flush=True)
    if options.rounds:
        pin_to_one_core()
        without = [*vectors, "data.items.features=[]"]
        rates = (partial(training_rate, own, options.steps) for own in (vectors, without))
        compare("GMT with vectors and without, rows/s", *rates, options.rounds)
