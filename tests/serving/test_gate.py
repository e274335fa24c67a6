"""Who may ask, and how much."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from gmtctr.serving import gate

ROW = {"user": "u1", "item": "i2", "surface": "app", "price": 0.5, "seen": ""}
ONE, JSON = {"rows": [ROW]}, {"Content-Type": "application/json"}


def refused(answer, status, cause):
    return answer.status_code == status and cause in answer.json()["detail"]


def test_a_token_guards_everything_but_health(connect):
    client = connect(token="sesame")
    routes = client.app.openapi()["paths"].keys() - (probes := {"/healthz", "/livez", "/readyz"})
    assert all(client.get(probe).json() == {"status": "ok"} for probe in probes)
    for path in (
        *routes,
        "/docs",
        "/openapi.json",
        "/static-offline-docs/favicon.png",
        "/healthz/x",
    ):
        for given in (b"", b"sesame", b"Basic sesame", b"Bearer sesam", b"Bearer s\xe9same"):
            for method in ("GET", "POST"):
                answer = client.request(method, path, json=ONE, headers={b"Authorization": given})
                assert refused(answer, 401, "Authorization: Bearer")
    right = {"Authorization": "bearer sesame", "Host": "scorer.example"}
    assert client.post("/v1/score", json=ONE, headers=right).is_success
    assert client.get("/metrics", headers=right).is_success


def test_with_no_token_a_web_page_can_neither_post_nor_read(connect):
    client = connect()
    for host in ("localhost:8000", "127.0.0.1", "[::1]:80", "LOCALHOST"):
        assert client.get("/metrics", headers={"Host": host}).is_success
    for host in ("page.example:8000", "localhost.page.example", "127.0.0.1.page.example", "["):
        assert refused(client.get("/metrics", headers={"Host": host}), 403, "Host")
    for kind in ("text/plain", "application/x-www-form-urlencoded", "text/plain;application/json"):
        answer = client.post("/v1/events", content='{"rows": []}', headers={"Content-Type": kind})
        assert refused(answer, 415, "application/json")
    assert refused(client.post("/v1/events", content='{"rows": []}'), 415, "application/json")
    asking = {"Origin": "http://page.example", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in client.options("/v1/events", headers=asking).headers


def test_it_is_not_healthy_until_it_is_warm(connect):
    client = connect(warm=False)
    assert refused(client.get("/healthz"), 503, "warming up")
    assert refused(client.get("/readyz"), 503, "warming up")
    assert client.get("/livez").is_success
    assert refused(client.post("/v1/score", json=ONE), 503, "warming up")
    client.service.warm_up().result()
    assert client.get("/healthz").is_success


def test_the_limits_on_bytes_and_rows_are_exact(connect):
    client, body = connect(max_bytes=500, max_rows=3), b'{"rows": []}'.ljust(500)
    assert client.post("/v1/score", content=body, headers=JSON).is_success
    for content in (body + b" ", iter([body, b" "])):  # the second states no length
        assert refused(
            client.post("/v1/score", content=content, headers=JSON), 413, "max_bytes=500"
        )
    assert client.post("/v1/score", json={"rows": [ROW] * 3}).is_success
    for route, more in (("score", {}), ("events", {}), ("entities", {"kind": "item"})):
        answer = client.post(f"/v1/{route}", json={"rows": [ROW] * 4} | more)
        assert refused(answer, 422, "max_rows=3")
    assert refused(client.post("/v1/rank", json={"user": 1, "items": [1] * 4}), 422, "max_rows=3")


def test_a_full_queue_is_refused_while_health_is_answered(connect):
    client, begun, release = connect(max_queue=1), threading.Event(), threading.Event()

    def slow(rows):
        begun.set()
        assert release.wait(60)
        return np.zeros((len(rows), 1))

    client.service.scorer.score_frame = slow
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client.post, "/v1/score", json=ONE)
        assert begun.wait(60)
        second, health = client.post("/v1/score", json=ONE), client.get("/healthz")
        release.set()
    assert refused(second, 503, "max_queue=1")
    assert second.headers["Retry-After"] == "1"
    assert health.is_success
    assert first.result().is_success
    assert client.post("/v1/score", json=ONE).is_success


def test_a_stalled_upload_gives_up_its_place(connect, monkeypatch):
    client = connect(max_queue=1)
    monkeypatch.setattr(gate, "UPLOAD_SECONDS", 0.05)

    async def stalled():
        yield b'{"rows'
        await asyncio.sleep(60)

    async def ask():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(client.app)) as direct:
            return await direct.post("http://127.0.0.1/v1/score", content=stalled(), headers=JSON)

    assert refused(asyncio.run(ask()), 408, "did not arrive")
    monkeypatch.undo()
    assert client.post("/v1/score", json=ONE).is_success


@pytest.mark.parametrize("content", [b"\xff\xfe\xfd", b"[" * 100_000, b"1" * 5000])
def test_a_body_that_cannot_be_parsed_is_no_server_error(connect, content):
    assert connect().post("/v1/score", content=content, headers=JSON).status_code in (400, 422)


def test_a_failure_is_a_500_that_frees_its_place_and_tells_nothing(connect, monkeypatch):
    client = connect(max_queue=1)
    monkeypatch.setattr("gmtctr.serving.service.rank", lambda *arguments: 1 / 0)
    assert refused(client.post("/v1/rank", json={"user": 1, "items": [1]}), 500, "Its log")
    assert client.post("/v1/score", json=ONE).is_success
    assert 'route="/v1/rank",status="500"} 1' in client.get("/metrics").text
