import shutil

import pytest

import gmtctr

ROWS = {"rows": [{"user": "u1", "item": "i2", "surface": "app", "price": 1, "seen": "app"}]}


def test_a_server_whose_run_is_overwritten_says_so_on_every_route(connect, run, other):
    client = connect()
    assert client.get("/healthz").status_code == 200
    shutil.copytree(other, run, dirs_exist_ok=True)  # in place, as `cp -r other/. run/` writes
    answers = [client.post(route, json=ROWS) for route in ("/v1/score", "/v1/events")]
    for answer in (client.get("/healthz"), *answers):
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
