"""Clients that stall or leave, over real sockets on loopback."""

import socket
import threading
import time
from contextlib import suppress

import pytest
import uvicorn

from gmtctr.serving import connections
from gmtctr.serving.service import SLICE_ROWS
from scripts.served import Wire, client
from tests.serving.clients import app_client, samples, wait_until

ROW = {"user": "u1", "item": "i2", "surface": "app", "price": 0.5, "seen": ""}


@pytest.fixture
def server(run):
    own = app_client(run)
    config = uvicorn.Config(own.app, http=connections.Connection, ws="none", log_config=None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        running = uvicorn.Server(config)
        running.address, running.scorer = listener.getsockname(), own.service.scorer
        running.url = f"http://127.0.0.1:{running.address[1]}"
        (thread := threading.Thread(target=running.run, args=[[listener]])).start()
        wait_until(lambda: running.started)
        yield running
        running.should_exit = True
        thread.join()


def test_a_stalled_client_is_cut_off_but_not_one_that_waits_for_its_answer(server, monkeypatch):
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.2)
    large = b"GET /static-offline-docs/swagger-ui-bundle.js HTTP/1.1\r\nHost: localhost\r\n\r\n"
    half, whole = b"GET /healthz HTTP/1.1\r\nHo", b"GET /healthz HTTP/1.1\r\n\r\n"
    for sent in (b"", half, whole + half, large):  # The last never reads its answer.
        with socket.create_connection(server.address) as stalled:
            stalled.sendall(sent)
            wait_until(lambda: server.server_state.connections)
            wait_until(lambda: not server.server_state.connections)
    score_frame = server.scorer.score_frame
    server.scorer.score_frame = lambda rows: time.sleep(0.5) or score_frame(rows)
    with client(server.url) as http:
        assert http.post("/v1/score", json={"rows": [ROW]}).is_success


def test_endless_headers_are_cut_off(server):
    with socket.create_connection(server.address, timeout=10) as endless:
        with suppress(ConnectionError):
            endless.sendall(b"GET /healthz HTTP/1.1\r\nLong: " + b"x" * 2_000_000)
            assert endless.recv(1) == b""
        assert not server.server_state.total_requests


def test_what_a_client_left_behind_is_not_scored(server):
    calls, release, score_frame = [], threading.Event(), server.scorer.score_frame

    def held(rows):
        calls.append(len(rows))
        assert release.wait(60)
        return score_frame(rows)

    server.scorer.score_frame = held
    with client(server.url) as http:

        def metric(*key):
            return samples(http.get("/metrics").text).get(key)

        with socket.create_connection(server.address) as batch:
            batch.sendall(Wire.request("score", {"rows": [ROW] * 1000}))
            wait_until(lambda: calls)
            with socket.create_connection(server.address) as queued:
                queued.sendall(Wire.request("score", {"rows": [ROW] * 2}))
                wait_until(lambda: metric("gmtctr_queued_requests") == 2)
        wait_until(lambda: metric("gmtctr_requests_total", "/v1/score", "499") == 2)
        release.set()
        assert http.post("/v1/score", json={"rows": [ROW]}).is_success
    assert calls == [SLICE_ROWS, 1]
