"""Several workers, in real processes."""

import multiprocessing
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import psutil
import pytest

import gmtctr
from scripts.served import client, served
from tests.serving.clients import point, samples, wait_until

ROW = {"user": "u1", "item": "i2", "surface": "app", "price": 0.5, "seen": ""}
can_fork = "fork" in multiprocessing.get_all_start_methods()


def test_workers_are_refused_without_fork_and_in_a_rehearsal(run, monkeypatch):
    if can_fork:
        with pytest.raises(gmtctr.InputError, match="rehearsal"):
            gmtctr.serve(run, port=0, workers=2, until="1700030000")
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: ["spawn"])
    with pytest.raises(gmtctr.InputError, match="needs fork"):
        gmtctr.serve(run, port=0, workers=2)


def scored(http):
    answer = http.post("/v1/score", json={"rows": [ROW]}).raise_for_status()
    return answer.headers["Gmtctr-Run"], answer.json()["scores"][0]


def post_events(url, name, stop):
    """Returns those that were acknowledged."""
    posted = []
    with client(url) as http:
        while not stop.wait(0.02):
            event = ROW | {"time": 1_700_100_000, "click": 1, "event_id": f"{name} {len(posted)}"}
            answer = http.post("/v1/events", json={"rows": [event]}).json()
            assert answer.get("added") == 1, answer
            scored(http)
            posted.append(event)
    return posted


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(not can_fork, reason="needs fork")
def test_the_life_of_two_workers(run, successor, other, tmp_path):
    link, newer = point(tmp_path / "current", run), shutil.copytree(successor, tmp_path / "newer")
    settings = "workers=2", f"events={tmp_path / 'events.sqlite'}"
    with served(link, *settings) as (process, url), ExitStack() as stack:
        parent = psutil.Process(process.pid)

        def on_each_worker():
            """Two connections that are open at once go to different workers."""
            wait_until(lambda: not any(own.net_connections("tcp") for own in parent.children()))
            with client(url) as one, client(url) as two:
                (answer,) = {scored(one), scored(two)}
                assert [len(own.net_connections("tcp")) for own in parent.children()] == [1, 1]
            return answer

        def ask(route, body=None):
            with client(url) as http:
                return http.get(route) if body is None else http.post(route, json=body)

        first = on_each_worker()
        found = samples(ask("/metrics").text)
        assert (found["gmtctr_workers",], found["gmtctr_scored_rows_total",]) == (2, 2)

        # Under load, a refused reload and a good one fail no request and lose no event.
        pool, stop = stack.enter_context(ThreadPoolExecutor()), Event()
        stack.callback(stop.set)
        posting = [pool.submit(post_events, url, name, stop) for name in "ab"]
        point(link, other)
        assert ask("/v1/reload", {}).status_code == 409
        point(link, newer)
        reloaded = ask("/v1/reload", {}).json()
        stop.set()
        posted = [event for task in posting for event in task.result()]
        assert ask("/v1/events", {"rows": posted}).json()["repeated"] == len(posted) > 0
        second = on_each_worker()
        assert (reloaded["previous"], reloaded["run"]) == (first[0], second[0])

        # A new worker takes the run that the others have, and not the one that the link names.
        point(link, run)
        (killed := parent.children()[0]).kill()
        wait_until(lambda: not killed.is_running())
        wait_until(lambda: samples(ask("/metrics").text)["gmtctr_workers",] == 2)
        assert on_each_worker() == second

        process.send_signal(signal.SIGHUP)
        wait_until(lambda: samples(ask("/metrics").text)["gmtctr_reloads_total", "done"] == 4)
        assert on_each_worker()[0] == first[0]

        workers = parent.children()
        process.kill()
        wait_until(lambda: not any(map(is_alive, workers)))
