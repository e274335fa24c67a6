"""Two servers share one PostgreSQL under load, while they and the database are killed and reloaded.

python -m scripts.soak_postgres [KILLS [RELOADS]]

The data is simulated, and everything runs on loopback. One server has two workers. The exit status
is 1 if an acknowledged event is lost or doubled, if scoring fails on a server that is alive, or if
the last scores are not those of a graph that is built anew from what the clients sent.
"""

import itertools
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import psycopg

import gmtctr
from gmtctr.data.new_rows import impressions_of
from gmtctr.inference.scorer import Scorer
from gmtctr.runs.fitted import score_rows
from scripts.bench.release import CHECKOUT
from scripts.bench.serve import Trained
from scripts.served import client, served

sys.path.append(str(CHECKOUT))
from tests.postgres import running_postgres

CLIENTS = 4


class Server:
    """It has a new port after each start."""

    def __init__(self, link: Path, *settings: str) -> None:
        self.link, self._settings, self._stack = link, settings, ExitStack()
        self.start()

    def start(self) -> None:
        self._process, self.url = self._stack.enter_context(served(self.link, *self._settings))

    def kill(self) -> None:
        self.url, parent = None, psutil.Process(self._process.pid)
        for process in (parent, *parent.children()):
            process.kill()
        self.close()

    def close(self) -> None:
        self._stack.close()

    def point(self, run: Path) -> None:
        self.link.unlink()
        self.link.symlink_to(run)

    def post(self, route: str, body: dict) -> httpx.Response:
        with client(self.url) as http:
            return http.post(f"/v1/{route}", json=body)


class Traffic:
    def __init__(self, servers: list[Server], rows: list[dict]) -> None:
        self._servers, self._rows, self.stop = servers, rows, threading.Event()
        self._times = itertools.count(int(time.time()) - 1_000_000)  # Ties could break either way.
        self.versions: list[dict] = []  # every row that was acknowledged
        self.statuses: list[tuple[str, object]] = []

    def run(self, seed: int) -> None:
        draw, clients = random.Random(seed), {}
        while not self.stop.wait(0.05):
            rows = draw.sample(self._rows, 3)
            self._post(clients, draw, "score", rows)
            shown = [
                row | {"time": at, "event_id": f"e{at}", "click": 0}
                for row, at in zip(rows, self._times, strict=False)
            ]
            for events in (shown, [shown[0] | {"click": 1}]):
                self._post(clients, draw, "events", events)
                self.versions += events
        for http in clients.values():
            http.close()

    def _post(self, clients: dict, draw: random.Random, route: str, rows: list[dict]) -> None:
        """Tries either server until one answers 200."""
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            if not (url := (server := draw.choice(self._servers)).url):
                continue
            http = clients[url] = clients.get(url) or client(url)
            try:
                status = http.post(f"/v1/{route}", json={"rows": rows}).status_code
            except httpx.TransportError:
                status = "killed" if server.url != url else "broken"
            self.statuses.append((route, status))
            if status == 200:
                return
            time.sleep(0.2)
        raise TimeoutError(f"No server took a request to {route}.")


def disturb(servers: list[Server], database, runs: list[Path], kills: int, reloads: int) -> None:
    steps = [("database", "server")[number % 2] for number in range(kills)] + ["reload"] * reloads
    random.Random(0).shuffle(steps)
    victims, following = itertools.cycle(servers), itertools.cycle(runs[::-1])
    for step in steps:
        time.sleep(random.uniform(0.3, 1))
        if step == "database":
            database.kill()
            time.sleep(random.uniform(0, 1))
            database.start()
        elif step == "server":
            (victim := next(victims)).kill()
            victim.start()
        else:
            run = next(following)
            for server in servers:
                server.point(run)
                server.post("reload", {}).raise_for_status()


def rebuilt_scores(run: Path, events: list[dict], rows: pd.DataFrame) -> np.ndarray:
    """With a store of its own, which is given only the last version of each event."""
    last = pd.DataFrame(events).drop_duplicates("event_id", keep="last").sort_values("time")
    gmtctr.update(run, last, events=(store := run.with_name("rebuilt.sqlite")))
    with closing(Scorer(run, events=store)) as scorer, scorer.reading(rows) as table:
        whole = scorer.snapshot()
        read = impressions_of(table, whole.dataset, newest=whole.newest)
        return score_rows(*scorer.model_on(whole), read, np.arange(len(rows)))[:, 0]


def main(kills: str = "20", reloads: str = "5") -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        small = ["data=simulated", "data.simulate.rows=5000"]
        jobs = [Trained(folder / f"run-{seed}", [*small, f"seed={seed}"]) for seed in range(2)]
        database = stack.enter_context(running_postgres())
        store, servers = database.new_database(), []
        for workers in (1, 2):
            (link := folder / f"current-{workers}").symlink_to(jobs[0].run)
            server = Server(link, f"events={store}", f"workers={workers}")
            servers.append(stack.enter_context(closing(server)))
        rows = jobs[0].rows.drop(columns="time")
        traffic = Traffic(servers, rows.to_dict("records"))
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(traffic.run, seed) for seed in range(CLIENTS)]
            try:
                disturb(servers, database, [job.run for job in jobs], int(kills), int(reloads))
            finally:
                traffic.stop.set()
        for finished in clients:
            finished.result()
        print(f"After {kills} kills and {reloads} reloads: {dict(Counter(traffic.statuses))}")
        allowed = {*itertools.product(["score", "events"], [200, "killed"]), ("events", 503)}
        assert set(traffic.statuses) <= allowed, "A server that was alive failed a request."

        with psycopg.connect(store) as sql:
            stored = Counter(key for (key,) in sql.execute("SELECT key FROM gmtctr_changes"))
        sent = Counter(event["event_id"] for event in traffic.versions)
        assert stored == sent, f"Lost: {sent - stored}. Doubled: {stored - sent}."
        print(f"All {sent.total():,} acknowledged rows are stored once.")

        time.sleep(1)  # for each worker to look at the store
        expected = rebuilt_scores(link.resolve(), traffic.versions, rows)
        assert np.abs(expected - gmtctr.predict(link, rows)["score"]).max() > 1e-4
        for server in 2 * servers:
            answer = server.post("score", {"rows": rows.to_dict("records")}).raise_for_status()
            np.testing.assert_allclose(answer.json()["scores"], expected, 0, 1e-5)
        print("Both servers give the scores of a rebuild.")


if __name__ == "__main__":
    main(*sys.argv[1:])
