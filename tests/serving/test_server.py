"""The command: how it starts, stops and survives. Nothing here listens beyond loopback."""

import json
import signal
import socket
from http.client import HTTPConnection

import pytest

import gmtctr
from gmtctr import InputError
from gmtctr.serving.settings import ServerSettings
from scripts.served import client, served
from tests.serving.clients import wait_until

ROW = {"user": "u1", "item": "i2", "surface": "app", "price": 0.5, "seen": ""}
EVENT = {"rows": [ROW | {"time": 1_700_100_000, "click": 1, "watched": 9, "event_id": "a"}]}


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("GMTCTR_TOKEN", raising=False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"host": "0.0.0.0"}, "needs a token: set GMTCTR_TOKEN"),
        ({"host": "::"}, "needs a token"),
        ({"host": "192.0.2.1"}, "needs a token"),
        ({"host": ""}, "host: '' is not an IP address"),
        ({"port": "70000"}, "port: "),
        ({"token": "sesame"}, "Did you mean 'token_file'"),
        ({"token_file": "absent"}, "token_file: cannot read absent"),
    ],
)
def test_bad_settings_are_refused_before_any_socket_is_made(run, settings, message, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *a, **k: pytest.fail("It listened."))
    monkeypatch.setenv("GMTCTR_TOKEN", "")
    with pytest.raises(InputError, match=message):
        gmtctr.serve(run, **settings)


def test_the_token_comes_from_a_file_or_else_the_environment(tmp_path, monkeypatch):
    assert ServerSettings(host="localhost").token() is ServerSettings(host="::1").token() is None
    monkeypatch.setenv("GMTCTR_TOKEN", "first")
    assert ServerSettings(host="0.0.0.0").token() == "first"
    from_file = ServerSettings(token_file=str(tmp_path / "token"))
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsecond\r\n")
    assert from_file.token() == "second"
    for content in (b"\n", b"two\nlines", "wide".encode("utf-16")):
        (tmp_path / "token").write_bytes(content)
        with pytest.raises(InputError, match="must hold one token"):
            from_file.token()


def test_a_port_in_use_is_named(run):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="port="):
        gmtctr.serve(run, port=taken.getsockname()[1])


def test_a_failed_warm_up_stops_the_server(run, monkeypatch):
    monkeypatch.setattr("gmtctr.inference.scorer.Scorer.score_frame", lambda self, rows: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        gmtctr.serve(run, port=0)


def refuses_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_an_event_survives_a_kill_and_a_request_survives_sigterm(run):
    with served(run) as (process, url), client(url) as http:
        assert http.post("/v1/events", json=EVENT).json()["added"] == 1
        expected = http.post("/v1/score", json={"rows": [ROW]}).json()
        process.kill()

    with served(run) as (process, url), client(url) as http:
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: 'gmtctr_reloads_total{result="done"} 1' in http.get("/metrics").text)
        assert http.post("/v1/events", json=EVENT).json()["repeated"] == 1
        port, body = http.base_url.port, json.dumps({"rows": [ROW]}).encode()
        slow = HTTPConnection("127.0.0.1", port)
        headers = {"Content-Type": "application/json", "Content-Length": len(body)}
        slow.request("POST", "/v1/score", body[:5], headers)
        wait_until(lambda: "gmtctr_queued_requests 1" in http.get("/metrics").text)
        process.terminate()
        wait_until(lambda: refuses_connections(port))
        slow.send(body[5:])
        assert json.load(slow.getresponse()) == expected
        slow.close()
        assert process.wait(60) == 0
