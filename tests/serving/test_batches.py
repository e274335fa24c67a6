"""Large batches in slices, events that share a commit, and the forms that a value may have."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gmtctr
from gmtctr.serving import service
from gmtctr.serving.commits import Commits
from tests.logs import planted, train_on
from tests.serving.clients import samples, wait_until

CONTEXT = {"surface": "app", "price": 0.5, "seen": ""}
ROW = {"user": "u1", "item": "i2"} | CONTEXT


def wait_for_queue(client, length):
    wait_until(lambda: samples(client.get("/metrics").text)["gmtctr_queued_requests",] == length)


def test_a_ranking_passes_between_the_slices_of_a_batch(connect, tested, monkeypatch):
    monkeypatch.setattr(service, "SLICE_ROWS", 25)
    client, calls, release = connect(), [], threading.Event()
    score_frame, rank = client.service.scorer.score_frame, service.rank

    def held(rows):
        calls.append(len(rows))
        assert release.wait(60)
        return score_frame(rows)

    client.service.scorer.score_frame = held
    monkeypatch.setattr(service, "rank", lambda *a: calls.append("rank") or rank(*a))
    with ThreadPoolExecutor() as pool:
        batch = pool.submit(client.post, "/v1/score", json={"rows": tested.to_dict("records")})
        wait_until(lambda: calls)
        pool.submit(client.post, "/v1/rank", json={"user": 1, "items": [1], "context": CONTEXT})
        wait_until(lambda: client.service._scoring._work_queue.qsize())
        release.set()
    assert calls == [25, "rank", 25, len(tested) - 50]
    np.testing.assert_allclose(batch.result().json()["scores"], tested["stored"], 0, 1e-5)
    answer = client.post("/v1/score", json={"rows": [ROW] * 30 + [ROW | {"price": "dear"}]})
    assert "row 31: column 'price'" in answer.json()["detail"]


def test_rankings_that_wait_share_a_batch_but_not_a_refusal(connect, monkeypatch):
    client, sizes, rank = connect(), [], service.rank
    monkeypatch.setattr(service, "rank", lambda *a: sizes.append(len(a[1])) or rank(*a))
    asked = [{"user": f"u{k}", "items": ["i1", "i2", "i3"][k:], "context": CONTEXT} for k in (0, 1)]
    alone = [client.post("/v1/rank", json=request).json() for request in asked]

    def together(requests):
        blocker = client.service._scoring.submit((release := threading.Event()).wait, 60)
        wait_until(blocker.running)  # or the turn of an earlier request might take these
        with ThreadPoolExecutor() as pool:
            answers = [pool.submit(client.post, "/v1/rank", json=request) for request in requests]
            wait_until(lambda: len(client.service._rankings) == len(requests))
            release.set()
        return [answer.result().json() for answer in answers]

    for found, expected in zip(together(asked), alone, strict=True):
        assert found == {"items": expected["items"], "scores": pytest.approx(expected["scores"])}
    assert sizes == [1, 1, 2]
    good, bad = together([asked[0], asked[1] | {"context": CONTEXT | {"price": "dear"}}])
    assert good == alone[0]
    assert "column 'price'" in bad["detail"]


def test_a_page_is_never_split(connect, tmp_path, monkeypatch):
    rows = planted(400).assign(page=np.arange(400) // 4)
    rows = rows.assign(**rows.groupby("page")[["user", "time"]].transform("first"))
    quick = "model=lightgbm_page", "trainer.max_steps=20"
    run, _ = train_on(rows, tmp_path / "paged", *quick, page="page", context=["price"])
    monkeypatch.setattr(service, "SLICE_ROWS", 7)
    client, asked = connect(run), rows[-40:].sample(frac=1, random_state=0)
    score = client.service.scorer.score_frame
    for given in (asked, asked.drop(columns="page")):
        found = client.post("/v1/score", json={"rows": given.to_dict("records")}).json()["scores"]
        np.testing.assert_allclose(found, score(given)[:, 0], 0, 1e-6)
        assert np.abs(score(given[:20])[:, 0] - found[:20]).max() > 1e-4


def test_events_that_wait_share_a_commit_but_not_a_refusal(connect, monkeypatch):
    client, commits, release, add_many = connect(), [], threading.Event(), service.add_many

    def held(scorer, frames):
        commits.append(len(frames))
        assert release.wait(60)
        return add_many(scorer, frames)

    def post(click):
        event = ROW | {"time": 1_700_100_000, "click": click}
        return client.post("/v1/events", json={"rows": [event]}).status_code

    monkeypatch.setattr(service, "add_many", held)
    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(post, 1)
        wait_until(lambda: commits)
        others = pool.map(post, [0, "maybe", 1])
        wait_for_queue(client, 4)
        release.set()
    assert (commits, first.result(), list(others)) == ([1, 3], 200, [200, 422, 200])


def test_a_long_value_is_refused_unless_it_is_not_read(connect):
    client, long = connect(), "x" * 1_000_000
    for route, body in (
        ("rank", {"user": 1, "items": [1], "context": CONTEXT | {"surface": long}}),
        ("rank", {"user": 1, "items": [{"item": 1, "Seen": [long]}], "context": CONTEXT}),
        ("score", {"rows": [ROW | {"price": long}]}),
        ("events", {"rows": [ROW | {"surface": long, "time": 1_700_100_000, "click": 1}]}),
    ):
        assert "over 100,000 characters" in client.post(f"/v1/{route}", json=body).json()["detail"]
    assert client.post("/v1/score", json={"rows": [ROW | {"note": long}]}).is_success


def test_nested_fields_are_sent_as_the_log_had_them(connect, tmp_path):
    def nested(row):
        more = {"who": {"id": row["user"]}, "ad": {"id": row["item"], "price": row["price"]}}
        return {"time": row["time"], "click": row["click"], "on": {"app": row["surface"]}} | more

    rows = [nested(row) for row in planted(200).to_dict("records")]
    (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    data = {"path": log, "user": "who.id", "item": "ad.id", "time": "time", "label": "click"}
    data["context"] = ["on.app", "ad.price"]
    gmtctr.train("model=fm", "trainer.max_steps=5", data=data, out=tmp_path / "nested")
    client, last = connect(tmp_path / "nested"), rows[-1]
    expected = pytest.approx([gmtctr.predict(tmp_path / "nested", log)["score"].iloc[-1]])

    def scores(route, **body):
        answer = client.post(f"/v1/{route}", json=body).json()
        return answer.get("scores", answer)

    user, item, price = last["who"]["id"], *last["ad"].values()
    assert scores("score", rows=[last]) == expected
    shared = {"on": last["on"], "ad": {"price": price}}
    assert scores("rank", user=user, items=[item], context=shared) == expected
    assert scores("rank", user=user, items=[{"item": item} | shared]) == expected
    assert scores("rank", user=user, items=[{"ad": last["ad"]}], context=shared) == expected
    flat = {"who.id": user, "ad.id": item, "ad.price": price, "on.app": last["on"]["app"]}
    assert scores("score", rows=[flat]) == expected
    assert scores("events", rows=[last])["added"] == 1
    lacking = {name: last[name] for name in ("who", "ad")}
    assert "row 2: no 'on'" in scores("score", rows=[last, lacking])["detail"]


def test_clients_that_send_one_after_another_do_not_fall_into_two_groups():
    async def write(frames):
        sizes.append(len(frames))
        await asyncio.sleep(0.05)
        return frames

    async def send(number):
        await asyncio.sleep(number / 1000)
        assert [await commits.add(number) for _ in range(3)] == [number] * 3

    async def all_send():
        await asyncio.gather(*map(send, range(8)))

    sizes, commits = [], Commits(write)
    asyncio.run(all_send())
    assert sizes[1:3] == [8, 8]
