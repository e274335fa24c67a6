import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import gmtctr
from gmtctr.training.cores import using_threads

ROWS = {"rows": [{"user": "u1", "item": "i2", "surface": "app", "price": 1, "seen": "app"}]}


def test_a_server_whose_run_is_overwritten_says_so_on_every_route(connect, run, other):
    client = connect()
    assert client.get("/healthz").status_code == 200
    shutil.copytree(other, run, dirs_exist_ok=True)  # in place, as `cp -r other/. run/` writes
    answers = [client.post(route, json=ROWS) for route in ("/v1/score", "/v1/events")]
    for answer in (client.get("/healthz"), client.get("/readyz"), *answers):
        assert answer.status_code == 503
        assert "overwritten" in answer.json()["detail"]
    assert connect(folder=other).post("/v1/score", json=ROWS).status_code == 200


def test_a_predictor_refuses_rather_than_read_another_runs_arrays(run, other):
    with gmtctr.Predictor(run) as predictor:
        shutil.copytree(other, run, dirs_exist_ok=True)
        with pytest.raises(gmtctr.InputError, match="overwritten"):
            predictor.rank("u1", ["i2"], {"surface": "app", "price": 1, "seen": "app"})


def test_a_run_that_is_renamed_and_replaced_is_still_served(connect, run, other, tmp_path):
    """Its store lies elsewhere, since a server whose store has moved is not healthy."""
    client = connect(events=str(tmp_path / "events.db"))
    before = client.post("/v1/score", json=ROWS).json()
    run.rename(run.with_name("earlier"))
    shutil.copytree(other, run)
    client.service.scorer.follower.keep_up()  # as the server does by itself, sooner or later
    assert client.get("/healthz").status_code == 200
    assert client.post("/v1/score", json=ROWS).json() == before


def test_a_server_whose_store_is_gone_stays_in_service(connect, tmp_path):
    (folder := tmp_path / "store").mkdir()
    client = connect(events=str(folder / "events.db"))
    event = ROWS["rows"][0] | {"time": "2024-01-01", "click": 1}
    assert client.post("/v1/events", json={"rows": [event]}).is_success
    shutil.rmtree(folder)
    assert client.post("/v1/events", json={"rows": [event | {"user": "u2"}]}).status_code == 503
    probes = [client.get(probe).status_code for probe in ("/healthz", "/livez", "/readyz")]
    assert probes == [503, 200, 200]
    assert client.post("/v1/score", json=ROWS).is_success


def test_scoring_keeps_within_a_containers_quota_and_a_predictor_says_what_it_is(run, monkeypatch):
    monkeypatch.setattr("gmtctr.quota._quota", lambda: 1)
    with using_threads(8), gmtctr.Predictor(run) as predictor, ThreadPoolExecutor() as threads:
        assert threads.submit(torch.get_num_threads).result() == 1
        assert re.fullmatch(r"<Predictor of .*: \w+ on \w+, scoring user, item.*>", repr(predictor))
    assert repr(predictor) == "<Predictor, closed>"
