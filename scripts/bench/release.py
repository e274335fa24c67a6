"""Sets this checkout beside any commit: preparing, training and ranking on simulated data.

    python -m scripts.bench release [--peer COMMIT]
    python -m scripts.bench release [--peer COMMIT] --job data=kuairand data.root=DIR [--whole]

Each version runs in a process of its own, on one thread and through the public API alone, and the
two take turns. Both train with the settings that the release resolved, and both rank with the run
that the release stored. A ratio is the checkout's time over the release's, so lower is better.
It takes about three minutes, including the compilation of the kernels.

With --job, each version instead trains that job with its own defaults, on one core: for --steps, or
with --whole to the end.
"""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import pandas as pd
import yaml

CHECKOUT = Path(__file__).resolve().parents[2]
GROUPS = ("data", "model", "graph", "trainer")
STEPS = {"gmt": 1, "deepfm": 8}  # as multiples of --steps, so that each takes about as long
CANDIDATES = 100


def simulate(folder: Path, rows: int) -> dict:
    """Writes a log with its user and item tables, and returns their data settings."""
    random, count = np.random.default_rng(0), max(rows // 25, CANDIDATES)
    users, items = (np.char.add(letter, np.arange(count).astype(str)) for letter in "uv")
    user, item = (random.random((2, rows)) ** 2 * count).astype(int)
    genre, tags = random.integers(20, size=count), random.integers(200, size=(count, 3))
    tables = {
        "log": {
            "user": users[user],
            "item": items[item],
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows) * 3, "s"),
            "surface": random.choice(["feed", "search", "profile"], rows),
            "price": random.gamma(2, 5, rows).round(2),
            "click": (random.random(rows) < 0.1 + genre[item] / 50).astype(int),
        },
        "users": {"user": users, "age": random.integers(16, 80, count)},
        "items": {
            "item": items,
            "genre": [f"g{number}" for number in genre],
            "tags": ["|".join(f"t{tag}" for tag in own) for own in tags],
        },
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
    return {
        **{role: role for role in ("user", "item", "time")},
        **{"root": str(folder), "path": "log.csv", "users": "users.csv", "items": "items.csv"},
        "label": "click",
        "context": ["surface", "price"],
        "lists": {"tags": "|"},
        "split": {"fractions": [0.98, 0.01, 0.01]},
    }


def install(source: Path, target: Path) -> None:
    """Lays the source out as an installed package."""
    shutil.copytree(source / "gmtctr", target / "gmtctr")
    for configs in ("conf", "graphs"):
        shutil.copytree(source / configs, target / "gmtctr" / configs)


def extract(revision: str, folder: Path) -> Path:
    """Writes a commit's files under `folder`, and returns their root."""
    archive = ["git", "archive", f"--output={folder / 'source.tar'}", revision]
    if subprocess.run(archive, cwd=CHECKOUT, check=False).returncode:
        raise SystemExit(f"git cannot archive {revision}.")
    shutil.unpack_archive(folder / "source.tar", folder / "source")
    return folder / "source"


def resolved(run: Path) -> dict:
    """Keywords that repeat a run. Each group is a file, so that no config in conf/ takes part."""
    config = import_module("gmtctr.runs.folder").Run.skim(run).config
    for group in GROUPS:
        file = run.with_name(f"{run.name}-{group}-{os.getpid()}.yaml")
        file.write_text(yaml.safe_dump(config[group]), encoding="utf-8")
        config[group] = str(file)
    return config


def enter(folder: Path) -> None:
    """Makes this worker process import the version in `folder`."""
    sys.path.insert(0, str(folder))
    os.environ["GMTCTR_CACHE"] = str(folder / "cache")
    if not Path(api().__file__).is_relative_to(folder):
        raise RuntimeError(f"gmtctr was imported from {api().__file__}, not from {folder}.")


def api():
    """Imported late, as each worker has its own version."""
    return import_module("gmtctr")


def train(settings: dict, out: Path, overrides: Sequence[str] = ()) -> dict[str, float]:
    started = time.process_time()
    metrics = api().train(*overrides, **settings, out=out)
    return {
        f"{metrics['model']}: wall µs a training row": 1e6 / metrics["train_rows_per_second"],
        f"{metrics['model']}: CPU s of the whole job": time.process_time() - started,
    }


def prepare(settings: dict) -> dict[str, float]:
    """With an empty cache. The second recipe needs a new graph, but finds the data prepared."""
    recipes = {"data and graph": [], "a graph alone": ["graph.non_clicks=false"]}
    found = {}
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, GMTCTR_CACHE=empty):
        for name, overrides in recipes.items():
            wall, cpu = time.perf_counter(), time.process_time()
            api().build_graph(*overrides, **settings)
            found[f"preparing {name}: CPU s"] = time.process_time() - cpu
            found[f"preparing {name}: wall s"] = time.perf_counter() - wall
    return found


@cache
def predictor(run: Path):
    return api().Predictor(run)


def rank(run: Path, requests: int) -> dict[str, float]:
    opened, items, times = predictor(run), [f"v{k}" for k in range(CANDIDATES)], []
    for user in range(requests):
        started = time.perf_counter()
        opened.rank(f"u{user}", items, {"surface": "feed", "price": 4.5})
        times.append(time.perf_counter() - started)
    return {f"ranking {CANDIDATES} candidates: wall ms": 1000 * median(times)}


def measure(workers: dict, folder: Path, options: argparse.Namespace) -> dict[str, list[dict]]:
    """For each version, the figures of each round."""
    data, jobs = simulate(folder, options.rows), {}
    for model, multiple in STEPS.items():
        trainer = {"max_steps": multiple * options.steps, "validations_per_epoch": 1, "threads": 1}
        settings = {"data": data, "model": model, "trainer": trainer}
        tasks = [  # These compile the kernels and fill the caches.
            worker.submit(train, settings, folder / f"{version}-{model}")
            for version, worker in workers.items()
        ]
        for task in tasks:
            task.result()
        run = folder / f"release-{model}"
        jobs[model] = {name: own.submit(resolved, run).result() for name, own in workers.items()}
    for worker in workers.values():
        worker.submit(rank, folder / "release-gmt", 2).result()

    found = {version: [{} for _ in range(options.rounds)] for version in workers}
    for number in range(options.rounds):
        for stage in ("prepare", *jobs, "rank"):
            for version in sorted(workers, reverse=number % 2 == 1):
                if stage == "prepare":
                    call = prepare, jobs["gmt"][version]
                elif stage == "rank":
                    call = rank, folder / "release-gmt", options.requests
                else:
                    call = train, jobs[stage][version], folder / f"{version}-{stage}-{number}"
                found[version][number] |= workers[version].submit(*call).result()
        print(f"Round {number + 1} of {options.rounds} is done.", file=sys.stderr)
    for model in jobs:
        runs = (folder / f"{version}-{model}-0" for version in workers)
        scores = [pd.read_parquet(run / "predictions.parquet")["score"] for run in runs]
        print(f"{model}: test scores differ by {(scores[0] - scores[1]).abs().max():.1e} at most")
    return found


def measure_job(workers: dict, folder: Path, options: argparse.Namespace) -> dict[str, list[dict]]:
    """Like `measure`, for the job that was given."""
    short = [f"trainer.max_steps={options.steps}"] * (not options.whole)
    for version, worker in workers.items():  # This compiles the kernels and fills the caches.
        worker.submit(
            train, {}, folder / f"{version}-0", [*options.job, "trainer.max_steps=1"]
        ).result()
    found = {version: [] for version in workers}
    for number in range(1, options.rounds + 1):
        for version in sorted(workers, reverse=number % 2 == 0):
            call = train, {"seed": number}, folder / f"{version}-{number}", options.job + short
            found[version].append(workers[version].submit(*call).result())
    return found


def show(release: list[dict], checkout: list[dict]) -> None:
    print(f"{'':38}{'release':>9}{'checkout':>10}  ratio (range)")
    for name in release[0]:
        before, after = ([figures[name] for figures in rounds] for rounds in (release, checkout))
        ratios = [new / old for old, new in zip(before, after, strict=True)]
        print(
            f"{name:38}{median(before):9.2f}{median(after):10.2f}  "
            f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default="4c193d6", help="a commit")
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--steps", type=int, default=50, help="of GMT")
    parser.add_argument("--requests", type=int, default=50, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--job", nargs="+", help="the settings of a job to time")
    parser.add_argument("--whole", action="store_true", help="train that job to the end")
    options = parser.parse_args()
    if options.job and hasattr(os, "sched_setaffinity"):  # or a loader thread would use another
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, workers = Path(name), {}
        sources = {"release": extract(options.peer, folder), "checkout": CHECKOUT}
        for version, source in sources.items():
            install(source, folder / version)
            spawn = multiprocessing.get_context("spawn")
            worker = ProcessPoolExecutor(1, spawn, enter, [folder / version])
            workers[version] = stack.enter_context(worker)
        show(**(measure_job if options.job else measure)(workers, folder, options))
