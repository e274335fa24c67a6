"""Times `gmtctr serve` on loopback. Each figure is a ratio to a peer in the same run.

    python -m scripts.bench serve rank       # 100 candidates, against the release on its own run
    python -m scripts.bench serve events     # single events from eight clients, likewise
    python -m scripts.bench serve workers    # two workers against one: rankings a second, memory
    python -m scripts.bench serve stalls     # a ranking beside a large update, and a large batch
    python -m scripts.bench serve batches    # rows a second, against `Predictor`

Further arguments are those of `gmtctr train`, such as data=kuairand data.root=DIR. Without them the
log is simulated. Five steps are trained, as weights do not change times. Each worker has one
thread. The release is kept in build/, so only its first use waits for its kernels to compile.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count, cycle
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import gmtctr
from scripts.bench.release import CHECKOUT, extract, install
from scripts.bench.timing import job_of
from scripts.served import Wire, served

CANDIDATES, BATCH, ROUNDS = 100, 2000, 5
ROWS = {"workers": 2_000_000}  # of the simulated log; 200,000 for the other benchmarks


class Trained:
    """A run, and requests made of its test rows. With `cwd`, the gmtctr there trains it."""

    def __init__(self, run: Path, overrides: list[str], cwd: Path | None = None) -> None:
        self.run, self.overrides, self.data = run, overrides, job_of(overrides).data
        keep = f"data.keep={json.dumps(list(self.data.context))}"
        command("train", "trainer.max_steps=5", *overrides, keep, f"out={run}", cwd=cwd)
        rows = pd.read_parquet(run / "predictions.parquet").drop(columns=["label", "score"])
        rows = rows.rename(columns=self.data.roots | {"time": self.data.time})
        self.rows = rows.astype("string").fillna("")

    def rankings(self) -> Iterator[bytes]:
        data, random = self.data, np.random.default_rng(0)
        items, requests = self.rows[data.item].unique(), []
        for row in self.rows.sample(500, replace=True, random_state=0).to_dict("records"):
            asked = {
                "user": row[data.user],
                "items": list(random.choice(items, CANDIDATES, replace=len(items) < CANDIDATES)),
                "context": {name: row[name] for name in data.context},
            }
            requests.append(Wire.request("rank", asked))
        return cycle(requests)

    def events(self, number: int) -> pd.DataFrame:
        """Test rows again, with new IDs, at the log's last time."""
        rows = self.rows.sample(number, replace=True, random_state=0)
        last, name = self.rows[self.data.time].iloc[-1], uuid.uuid4().hex
        more = {self.data.time: last, self.data.label: np.arange(number) % 3 // 2}
        return rows.assign(**more, event_id=[f"{name}-{k}" for k in range(number)])

    def single_events(self) -> Iterator[bytes]:
        rows = self.events(500).to_dict("records")

        def request(number: int) -> bytes:
            return Wire.request("events", {"rows": [rows[number % 500] | {"event_id": number}]})

        return map(request, count())  # Threads cannot share a generator.


def command(*arguments: str, cwd: Path | None = None) -> None:
    program = [sys.executable, "-m", "gmtctr", *arguments]
    subprocess.run(program, cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def release(revision: str) -> Path:
    """The folder from which a process imports that commit's gmtctr."""
    if not (folder := CHECKOUT / "build" / f"release-{revision}").exists():
        with tempfile.TemporaryDirectory() as scratch:
            install(extract(revision, Path(scratch)), folder)
    asked = [sys.executable, "-c", "import gmtctr; print(gmtctr.__file__)"]
    if not (found := subprocess.check_output(asked, cwd=folder, text=True)).startswith(str(folder)):
        raise SystemExit(f"gmtctr is imported from {found.strip()}, not from {folder}.")
    return folder


def load(url: str, requests: Iterator[bytes], clients: int, goes_on: Callable[[], bool]) -> list:
    """The seconds that each request took. Each client waits for one answer before it asks again."""

    def ask(_: int) -> list[float]:
        seconds = []
        with closing(Wire(url)) as wire:
            while goes_on():
                request, start = next(requests), time.perf_counter()
                wire.ask(request)
                seconds.append(time.perf_counter() - start)
        return seconds

    with ThreadPoolExecutor(clients) as pool:
        return [each for seconds in pool.map(ask, range(clients)) for each in seconds]


def lasting(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


def in_turn(urls: dict, requests: Callable, clients: int, seconds: float) -> dict[str, list]:
    """Loads one server at a time, in rounds, so that all meet the same machine."""
    found, own = {name: [] for name in urls}, {name: requests() for name in urls}
    for name, url in urls.items():
        load(url, own[name], clients, lasting(seconds / ROUNDS))  # fills caches
    for _ in range(ROUNDS):
        for name, url in urls.items():
            found[name] += load(url, own[name], clients, lasting(seconds / ROUNDS))
    return found


def beside_release(job: Trained, options: argparse.Namespace, requests: Callable, clients: int):
    with ExitStack() as stack:
        urls = {}
        for name, cwd in {"release": release(options.peer), "now": None}.items():
            copy = shutil.copytree(job.run, job.run.with_name(name))
            if options.own and not cwd:
                copy = Trained(job.run.with_name("own"), job.overrides).run
            urls[name] = stack.enter_context(served(copy, cwd=cwd))[1]
        return in_turn(urls, requests, clients, options.seconds)


def in_words(seconds: list[float]) -> str:
    median, p99, most = 1000 * np.percentile(seconds, [50, 99, 100])
    return f"median {median:.1f} ms, p99 {p99:.1f} ms, most {most:.0f} ms ({len(seconds)} requests)"


def rank(job: Trained, options: argparse.Namespace) -> None:
    found = beside_release(job, options, job.rankings, 1)
    for name, seconds in found.items():
        print(f"Ranking {CANDIDATES} candidates, {name}: {in_words(seconds)}")
    median, p99 = np.divide(*(np.percentile(seconds, [50, 99]) for seconds in found.values()))
    print(f"{median:.2f} times as fast at the median, and {p99:.2f} at p99")


def events(job: Trained, options: argparse.Namespace) -> None:
    found = beside_release(job, options, job.single_events, 8)
    for name, seconds in found.items():
        print(f"Single events, {name}: {len(seconds) / options.seconds:,.0f} a second")
    print(f"{len(found['now']) / len(found['release']):.2f} times the release's rate")


def workers(job: Trained, options: argparse.Namespace) -> None:
    """One server runs at a time, since PSS would split the pages that two of them share."""
    figures, requests = {}, job.rankings()
    for number in (1, 2):
        store = f"events={job.run.with_name(f'events-{number}.sqlite')}"
        with served(job.run, f"workers={number}", store) as (process, url):
            load(url, requests, 4, lasting(options.seconds / ROUNDS))
            rate = len(load(url, requests, 4, lasting(options.seconds))) / options.seconds
            before = memory(process.pid)
            load(url, job.single_events(), 1, lasting(1))
            load(url, requests, 4, lasting(options.seconds / ROUNDS))
            figures[number] = rate, before, memory(process.pid)
        line = "workers={}: {:,.0f} rankings a second in {:,.0f} MB; {:,.0f} MB with live events"
        print(line.format(number, *figures[number]))
    line = (
        "{:.2f} times the rate (target: 1.7) in {:.2f} times the memory (1.3); {:.2f} with events"
    )
    print(line.format(*np.divide(figures[2], figures[1])))


def memory(pid: int) -> float:
    """The proportional set size of a process and its children, in MB."""
    family = [parent := psutil.Process(pid), *parent.children()]
    return sum(process.memory_full_info().pss for process in family) / 1e6


def stalls(job: Trained, options: argparse.Namespace) -> None:
    job.events(options.update).to_parquet(file := job.run.with_name("update.parquet"))
    rows = job.rows.sample(10_000, replace=True, random_state=0).to_dict("records")
    batch, requests = Wire.request("score", {"rows": rows}), job.rankings()

    def update() -> None:
        command("update", f"run={job.run}", f"input={file}")
        time.sleep(options.seconds)  # in which the server applies it

    def score() -> None:
        load(url, cycle([batch]), 1, lasting(options.seconds))

    with served(job.run) as (_, url), ThreadPoolExecutor(1) as pool:
        print(f"Alone: {in_words(load(url, requests, 1, lasting(options.seconds / 2)))}")
        others = {"batches of 10,000 rows": score, f"an update of {options.update:,} rows": update}
        for name, work in others.items():
            task = pool.submit(work)
            seconds = load(url, requests, 1, lambda task=task: not task.done())
            task.result()
            print(f"Beside {name}: {in_words(seconds)}")


def batches(job: Trained, options: argparse.Namespace) -> None:
    rows = job.rows.sample(10 * BATCH, replace=True, random_state=0)
    parts = [rows[k : k + BATCH].to_dict("records") for k in range(0, len(rows), BATCH)]
    requests, seconds = [Wire.request("score", {"rows": part}) for part in parts], np.zeros(2)
    with served(job.run) as (_, url), gmtctr.Predictor(job.run) as predictor:
        predictor.score(rows[:1])
        for _ in range(3):
            start, expected, middle = (
                time.perf_counter(),
                predictor.score(rows),
                time.perf_counter(),
            )
            with closing(Wire(url)) as wire:
                answers = list(map(wire.ask, requests))
            seconds += middle - start, time.perf_counter() - middle
            found = np.concatenate([json.loads(answer)["scores"] for answer in answers])
            np.testing.assert_allclose(found, expected, 0, 1e-5)
    direct, remote = 3 * len(rows) / seconds
    print(f"Predictor: {direct:,.0f} rows a second")
    print(f"HTTP, {BATCH} rows a request: {remote:,.0f}, or {remote / direct:.0%} (target: 70%)")


def main() -> None:
    benchmarks = {work.__name__: work for work in (rank, events, workers, stalls, batches)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--peer", default="4c193d6", help="a commit")
    parser.add_argument("--own", action="store_true", help="each serves its own default GMT")
    parser.add_argument("--rows", type=int, help="of the simulated log")
    parser.add_argument("--seconds", type=float, default=15, help="of load on each server")
    parser.add_argument("--update", type=int, default=300_000, help="rows, for stalls")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    rows = options.rows or ROWS.get(options.benchmark, 200_000)
    held = min(4000 / rows, 0.1)
    split = f"data.split.fractions=[{1 - 2 * held:f},{held:f},{held:f}]"
    overrides = options.overrides or ["data=simulated", f"data.simulate.rows={rows}", split]
    trainer = release(options.peer) if options.benchmark in ("rank", "events") else None
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks[options.benchmark](Trained(Path(scratch, "run"), overrides, trainer), options)
