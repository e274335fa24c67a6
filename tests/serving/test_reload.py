"""Swapping runs, with the app in this process."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import gmtctr
from tests.serving.clients import point, samples, wait_until

ROW = {"user": "u1", "item": "i2", "surface": "app", "price": 0.5, "seen": ""}
ONE = {"rows": [ROW]}


def event(name):
    return {"rows": [ROW | {"time": 1_700_100_000, "click": 1, "event_id": name}]}


def scored(client):
    answer = client.post("/v1/score", json=ONE)
    return answer.headers["Gmtctr-Run"], answer.json()["scores"][0]


def own_score(folder, **options):
    with gmtctr.Predictor(folder, **options) as predictor:
        return predictor.score(pd.DataFrame([ROW]))[0]


@pytest.fixture
def link(run, tmp_path):
    return point(tmp_path / "current", run)


@pytest.fixture
def newer(successor, tmp_path):
    return shutil.copytree(successor, tmp_path / "newer")


def test_a_reload_keeps_every_event_and_going_back_is_the_same_step(connect, link, run, newer):
    client = connect(link, events=(store := link.with_name("events.sqlite")))
    client.post("/v1/events", json=event("a"))
    first = scored(client)
    point(link, newer)
    assert scored(client) == first
    answer = client.post("/v1/reload", json={})
    name, score = scored(client)
    assert answer.json() == {"run": name, "previous": first[0], "note": None}
    assert answer.headers["Gmtctr-Run"] == name != first[0]
    assert score == own_score(newer, events=store) != own_score(newer)
    assert client.post("/v1/events", json=event("a")).json()["repeated"] == 1
    assert client.post("/v1/events", json=event("b")).json()["added"] == 1
    point(link, run)
    client.post("/v1/reload", json={})
    assert scored(client) == (first[0], own_score(run, events=store))
    assert scored(client) != first


def test_with_no_store_named_the_events_go_along_to_any_run_and_back(connect, link, run, newer):
    client, blind = connect(link), own_score(newer)
    point(link, newer)
    client.post("/v1/events", json=event("a"))
    assert client.post("/v1/reload", json={}).json()["note"] is None
    assert scored(client)[1] == own_score(newer) != blind
    assert client.post("/v1/events", json=event("a")).json()["repeated"] == 1
    assert client.post("/v1/events", json=event("b")).json()["added"] == 1
    point(link, run)
    client.post("/v1/reload", json={})
    assert client.post("/v1/events", json=event("b")).json()["repeated"] == 1


def test_a_late_impression_keeps_its_click_unless_it_is_a_correction(connect):
    client, (click,) = connect(), event("a")["rows"]
    client.post("/v1/events", json={"rows": [click]})
    clicked, impression = scored(client), {"rows": [click | {"click": 0}]}
    assert client.post("/v1/events", json=impression).json()["repeated"] == 1
    assert scored(client) == clicked
    assert client.post("/v1/events", json=impression | {"correct": True}).json()["replaced"] == 1
    assert scored(client) != clicked


def test_an_unfit_run_is_refused_and_the_old_one_goes_on(connect, link, newer, other, tmp_path):
    client = connect(link)
    before = scored(client)
    (newer / "metrics.json").write_text("{}")
    causes = {newer: "damaged", other: "other columns", tmp_path / "no": "not a", link: "not a"}
    for folder, cause in causes.items():
        point(link, folder)
        answer = client.post("/v1/reload", json={})
        assert (answer.status_code, answer.headers["Gmtctr-Run"]) == (409, before[0])
        assert cause in answer.json()["detail"]
        assert scored(client) == before
    assert samples(client.get("/metrics").text)["gmtctr_reloads_total", "refused"] == 4


def test_a_rehearsal_is_not_reloaded(connect):
    answer = connect(until="1700030000").post("/v1/reload", json={})
    assert answer.status_code == 409
    assert "rehearsal" in answer.json()["detail"]


def test_a_request_under_way_ends_on_the_old_run_which_is_then_closed(connect, link, newer):
    client, begun, release = connect(link), threading.Event(), threading.Event()
    before, old = scored(client), client.service.scorer
    score_frame = old.score_frame

    def held(rows):
        begun.set()
        assert release.wait(60)
        return score_frame(rows)

    old.score_frame, closed, close = held, [], old.close
    old.close = lambda: closed.append(close())
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(scored, client)
        assert begun.wait(60)
        point(link, newer)
        assert client.post("/v1/reload", json={}).is_success
        assert scored(client)[0] != before[0]
        release.set()
    assert slow.result() == before
    wait_until(lambda: closed)


def test_every_answer_names_its_run(connect, monkeypatch):
    client = connect(token="sesame")
    monkeypatch.setattr("gmtctr.serving.service.rank", lambda *arguments: 1 / 0)
    right = {"Authorization": "Bearer sesame"}
    answers = [
        client.get("/healthz"),
        client.post("/v1/reload", json={}),
        client.get("/nowhere", headers=right),
        client.post("/v1/score", json={}, headers=right),
        client.post("/v1/rank", json={"user": 1, "items": [1]}, headers=right),
    ]
    assert [answer.status_code for answer in answers] == [200, 401, 404, 422, 500]
    assert {answer.headers["Gmtctr-Run"] for answer in answers} == {client.service.run_id}
