"""How time, memory and disk grow with a simulated log that has pages. Linux only.

python -m scripts.bench scale FOLDER                        # 2 and 20 million rows
python -m scripts.bench scale FOLDER --rows 50 --rounds 1

The simulated files and compiled kernels stay in FOLDER; all else is deleted. Each stage has a
process of its own, whose memory apart from mapped files (RssAnon) is read 50 times a second.
Training takes turns between the logs, so that they meet the same load on the machine.
"""

import argparse
import multiprocessing
import os
import re
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.csv as csv

import gmtctr
from gmtctr.cli.tables import print_table
from gmtctr.config.compose import compose_job
from gmtctr.data.dataset import Dataset
from gmtctr.experiments.prepare import prepare
from gmtctr.graph.store.build import cached_graph
from gmtctr.simulation.settings import SimulatorSettings
from gmtctr.simulation.videos import simulated_parts
from gmtctr.storage import staged
from scripts.bench.timing import pin_to_one_core

PAGE = 10  # rows
DISK = 800  # bytes for each row, at the peak
HELD_OUT = 20_000  # validation rows, and test rows: scoring a tenth of the log would take hours
WARM_UP = 100_000  # rows of a log that compiles the kernels


def simulate(folder: Path, rows: int, form: str) -> None:
    settings = SimulatorSettings(rows=rows, page=PAGE, page_column=True)
    with staged(folder) as draft:
        for name, number, frame in simulated_parts(settings, seed=0):
            (draft / name).mkdir(parents=True, exist_ok=True)
            path = draft / name / f"part-{number:05}.{form}"
            if form == "parquet":
                frame.to_parquet(path, index=False)
            else:
                with pa.output_stream(path) as file:
                    csv.write_csv(pa.Table.from_pandas(frame), file)


def description(folder: Path, rows: int) -> dict:
    """That of data=simulated, with pages, and with a folder of parts in place of each file."""

    def in_parts(value):
        if isinstance(value, dict):
            return {key: in_parts(inner) for key, inner in value.items()}
        return value.removesuffix(".csv") if isinstance(value, str) else value

    data = compose_job({"data": "simulated"}).data
    values = in_parts(data.model_dump(mode="json", exclude_defaults=True, exclude={"simulate"}))
    share = HELD_OUT / rows
    split = {"fractions": [1 - 2 * share, share, share]}
    return values | {"root": str(folder), "page": "page_id", "split": split}


def stage(name: str, data: dict, steps: int, out: Path) -> dict:
    job = compose_job({"data": "log"} | {f"data.{key}": value for key, value in data.items()})
    folder = prepare(job.data) if name == "graph" else None
    wall, cpu, found = time.perf_counter(), time.process_time(), {}
    if name == "prepare":
        folder = prepare(job.data)
    elif name == "graph":
        folder = cached_graph(folder, Dataset.load(folder), job.graph)
    else:
        pin_to_one_core()
        trainer = {"max_steps": steps}
        metrics = gmtctr.train("data=log", data=data, trainer=trainer, out=out)
        found = {"rate": metrics["train_rows_per_second"], "auc": metrics["test"]["auc"]}
    size = sum(path.stat().st_size for path in (folder or out).rglob("*"))
    return found | {
        "wall": time.perf_counter() - wall,
        "cpu": time.process_time() - cpu,
        "size": size,
    }


def measured(disk: Path, *arguments) -> dict:
    """A stage's figures, with its peaks of memory and of further disk."""
    os.sync()  # so that no stage waits for another's writes
    before = shutil.disk_usage(disk).used
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        status = Path(f"/proc/{pool.submit(os.getpid).result()}/status")
        task, memory, used = pool.submit(stage, *arguments), 0, 0
        while wait([task], timeout=0.02).not_done:
            if found := re.search(r"RssAnon:\s*(\d+)", status.read_text()):
                memory = max(memory, 1024 * int(found[1]))
            used = max(used, shutil.disk_usage(disk).used - before)
        return task.result() | {"memory": memory, "used": used}


def run(folder: Path, sizes: list[int], form: str, steps: int, rounds: int) -> list[dict]:
    """For each size, the figures of its stages. Those of training are its last round's."""
    cache, files = folder / "cache", {rows: folder / f"{rows}-pages-{form}" for rows in sizes}
    found, rates = {rows: {} for rows in sizes}, {rows: [] for rows in sizes}

    def measure(name: str, rows: int) -> dict:
        result = measured(cache, name, description(files[rows], rows), steps, cache / "run")
        result["used"] += sum(other["size"] for done, other in found[rows].items() if done != name)
        print(f"{rows:,} rows: {name} took {result['wall']:.0f} s", file=sys.stderr)
        return result

    try:
        for rows in sizes:
            if not files[rows].exists():
                simulate(files[rows], rows, form)
            for name in ("prepare", "graph"):
                found[rows][name] = measure(name, rows)
        for rows in sizes * (rounds if steps else 0):
            result = measure("train", rows)
            rates[rows].append(result["rate"])
            found[rows]["train"] = result | {"rates": rates[rows]}
            shutil.rmtree(cache / "run")
    finally:
        for made in ("data", "graphs", "run"):
            shutil.rmtree(cache / made, ignore_errors=True)
    return [found[rows] for rows in sizes]


def show(rows: int, results: dict[str, dict]) -> None:
    print(f"\n{rows:,} simulated rows")
    print_table(
        ["", "wall s", "CPU s", "memory GB", "stored GB", "peak disk GB"],
        [
            [name, f"{r['wall']:.1f}", f"{r['cpu']:.1f}"]
            + [f"{r[key] / 1e9:.2f}" for key in ("memory", "size", "used")]
            for name, r in results.items()
        ],
    )
    data, graph = (results[name]["size"] / rows for name in ("prepare", "graph"))
    print(f"{data + graph:.0f} bytes a row are stored: {data:.0f} of data, {graph:.0f} of graph")
    if trained := results.get("train"):
        print(f"{median(trained['rates']):,.0f} training rows/s, test AUC {trained['auc']:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=float, nargs="+", default=[2, 20], help="in millions")
    parser.add_argument("--steps", type=int, default=2000, help="of GMT; 0 for no training")
    parser.add_argument("--rounds", type=int, default=3, help="of training")
    parser.add_argument("--format", choices=["parquet", "csv.gz"], default="parquet")
    arguments = parser.parse_args()
    folder, sizes = arguments.folder.absolute(), [round(m * 1e6) for m in arguments.rows]
    folder.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(folder).free < DISK * sum(sizes):
        raise SystemExit(f"{folder} needs {DISK * sum(sizes) / 1e9:.0f} GB of free disk.")

    cache = folder / "cache"
    cache.mkdir(exist_ok=True)
    os.environ["GMTCTR_CACHE"] = str(cache)
    run(folder, [WARM_UP], arguments.format, min(arguments.steps, 1), 1)
    found = run(folder, sizes, arguments.format, arguments.steps, arguments.rounds)
    for rows, results in zip(sizes, found, strict=True):
        show(rows, results)
    if len(found) > 1:
        first, last = found[0], found[-1]
        print(f"\nWith {sizes[-1] / sizes[0]:g} times the rows:")
        for stages in (["prepare"], ["graph"], ["prepare", "graph"]):
            wall, cpu = (
                sum(last[name][clock] for name in stages)
                / sum(first[name][clock] for name in stages)
                for clock in ("wall", "cpu")
            )
            print(f"  {' and '.join(stages)}: {wall:.1f} times the wall time, {cpu:.1f} the CPU")
        if "train" in last:
            pairs = zip(last["train"]["rates"], first["train"]["rates"], strict=True)
            ratios = sorted(long / short for long, short in pairs)
            spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
            print(f"  training rate: {median(ratios):.2f} times ({spread})")
