"""Eight clients score, rank and post events; then the server is killed, again and again.

python -m scripts.soak_serve [SECONDS [KILLS]]

The data is simulated. The exit status is 1 if an answer is wrong, an event is lost or memory grows.
"""

import random
import re
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np

from scripts.bench.serve import Trained
from scripts.served import client, served

CLIENTS = 8
SLACK, PER_EVENT = 30e6, 2000  # bytes by which memory may grow


class Traffic:
    def __init__(self, rows: list[dict]) -> None:
        self.rows, self.statuses = rows, []
        # Each request's events, with what posting them again may count them as.
        self.ledger: dict[str, tuple[list[dict], set[str]]] = {}

    def post(self, http: httpx.Client, route: str, body: dict) -> dict:
        while True:
            answer = http.post(f"/v1/{route}", json=body)
            self.statuses.append(answer.status_code)
            if answer.status_code != 503:
                return answer.raise_for_status().json()
            time.sleep(0.05)

    def visit(self, http: httpx.Client, draw: random.Random) -> None:
        """A page is ranked and shown. Its clicks come after its impressions."""
        name, rows = uuid.uuid4().hex, draw.sample(self.rows, 10)
        user = draw.choice([rows[0]["user_id"], f"new {name}"])
        items, context = [row["video_id"] for row in rows], {"surface": rows[0]["surface"]}
        self.post(http, "rank", {"user": user, "items": items, "context": context})
        self.post(http, "score", {"rows": rows})
        page = {"user_id": user, "time": int(time.time()) - draw.randrange(600), **context}
        shown = [
            page | {"video_id": item, "event_id": f"{name} {k}", "click": 0, "watch_seconds": 0}
            for k, item in enumerate(items)
        ]
        clicked = [event | {"click": 1, "watch_seconds": 30} for event in shown]
        for events, result in ((shown, "added"), (clicked, "replaced"))[: draw.choice([1, 2])]:
            self.ledger[name] = events, {result, "repeated"}  # not acknowledged yet
            assert self.post(http, "events", {"rows": events})[result] == len(events)
            self.ledger[name] = events, {"repeated"}

    @contextmanager
    def flowing(self, url: str, tolerated: tuple[type[Exception], ...] = ()):
        stop = threading.Event()

        def work() -> None:
            with client(url) as http, suppress(*tolerated):
                while not stop.is_set():
                    self.visit(http, random.Random())

        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(work) for _ in range(CLIENTS)]
            try:
                yield
            finally:
                stop.set()
        for finished in clients:
            finished.result()

    def audit(self, http: httpx.Client) -> int:
        """Posts every event again. Returns how many had been acknowledged."""
        sure = [e for events, may in self.ledger.values() if len(may) == 1 for e in events]
        for start in range(0, len(sure), 5000):
            part = sure[start : start + 5000]
            counts = self.post(http, "events", {"rows": part})
            assert counts["repeated"] == len(part), f"Events were lost: {counts}"
        for name, (events, may) in self.ledger.items():
            if len(may) > 1:
                counts = self.post(http, "events", {"rows": events})
                assert any(counts[result] == len(events) for result in may), f"Torn: {counts}"
                self.ledger[name] = events, {"repeated"}
        return len(sure)

    def scores(self, http: httpx.Client) -> list[float]:
        rows = [row | {"time": None} for row in self.rows[:500]]
        return self.post(http, "score", {"rows": rows})["scores"]


def metric(http: httpx.Client, name: str) -> float:
    found = re.search(rf"^{name} (\S+)", http.get("/metrics").text, re.MULTILINE)
    return float(found[1]) if found else 0


def soak(run: Path, traffic: Traffic, seconds: float) -> None:
    # The queue is shorter than the number of clients, so that 503 is met too.
    with served(run, f"max_queue={CLIENTS - 2}") as (process, url), client(url) as http:
        marks = []
        with traffic.flowing(url):
            for _ in range(4):  # the first quarter fills buffers and caches
                time.sleep(seconds / 4)
                added = metric(http, 'gmtctr_events_total{result="added"}')
                marks.append((metric(http, "process_resident_memory_bytes"), added))
        print(f"{CLIENTS} clients for {seconds:g} s: statuses {dict(Counter(traffic.statuses))}")
        print("Memory:", "; ".join(f"{size / 1e6:.0f} MB at {n:,.0f} events" for size, n in marks))
        grown, events = np.subtract(marks[-1], marks[0])
        assert grown < SLACK + PER_EVENT * events, "Memory grew by more than the events need."
        before = traffic.scores(http)
        process.terminate()
        assert process.wait() == 0
    with served(run) as (_, url), client(url) as http:
        np.testing.assert_allclose(traffic.scores(http), before, 0, 1e-5)
        print(f"After a restart: the same scores, and all {traffic.audit(http):,} events.")


def kill(run: Path, traffic: Traffic, kills: int) -> None:
    for number in range(kills):
        starting = number % 5 == 4
        with (
            served(run, until="Listening" if starting else "Ready") as (process, url),
            traffic.flowing(url, tolerated=(httpx.TransportError,)),
        ):
            time.sleep(random.uniform(0, 0.3 if starting else 3))
            process.kill()
    with served(run) as (_, url), client(url) as http:
        print(f"After {kills} kills: all {traffic.audit(http):,} acknowledged events.")
        assert np.isfinite(traffic.scores(http)).all()


def main(seconds: str = "120", kills: str = "20") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        traffic = Traffic(Trained(run, ["data=simulated"]).rows.to_dict("records"))
        soak(run, traffic, float(seconds))
        kill(run, traffic, int(kills))


if __name__ == "__main__":
    main(*sys.argv[1:])
