"""With a real S3 server and a real Ray cluster, every command gives what it gives locally."""

import pickle
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import gmtctr
from gmtctr.cli import main
from gmtctr.errors import InputError, StoreError
from gmtctr.inference.files import predict_rows
from gmtctr.inference.parts import map_parts
from gmtctr.inference.scorer import Scorer
from gmtctr.io.finding import find_files
from gmtctr.runs.folder import Run
from gmtctr.storage import cache_root
from gmtctr.storage.mirror import run_at
from gmtctr.storage.objects import Objects
from tests.io.test_lakes import iceberg_table, rows_of
from tests.logs import planted
from tests.services import kill, ray_cluster, wait_until
from tests.serving.clients import app_client

ROWS = planted(2400)
JOB = ["data.user=user", "data.item=item", "data.label=click", "data.time=time"]
JOB += ["data.context=[surface]", "trainer.max_epochs=2"]
SWEEP, RUN = [*JOB, "model=lr,fm"], "s3://team/sweep/lr_seed-0"


def upload(s3, folder, prefix):
    for file in filter(Path.is_file, folder.rglob("*")):
        s3.put(f"{prefix}/{file.relative_to(folder)}", file)


def names(s3, prefix):
    return {own["path"].removeprefix(f"{prefix}/") for own in s3.list(prefix).collect()}


def another_machine():
    shutil.rmtree(cache_root() / "remote")
    shutil.rmtree(cache_root() / ".records" / "remote")


def scores_of(run):
    return Run.open(run_at(run)).predictions()["score"].to_numpy()


@pytest.fixture(scope="module")
def home(s3, tmp_path_factory):
    """A log and its sweep: here as a CSV file, and in the bucket as a Delta table."""
    delta, home = pytest.importorskip("deltalake"), tmp_path_factory.mktemp("stack")
    ROWS[:1200].to_csv(home / "log.csv", index=False)
    delta.write_deltalake(home / "delta", ROWS[:1200].assign(click=0))  # which are replaced
    delta.write_deltalake(home / "delta", ROWS[:600], mode="overwrite")
    delta.write_deltalake(home / "delta", ROWS[600:1200], mode="append")
    upload(s3, home / "delta", "log")
    gmtctr.sweep(*SWEEP, f"data.path={home / 'log.csv'}", out=home / "sweep")
    assert main(["train", "-m", *SWEEP, "data.path=s3://team/log", "out=s3://team/sweep"]) == 0
    for number in range(4):
        (part := home / "parts" / f"dt={number % 2}" / f"{number}.csv").parent.mkdir(0o777, 1, 1)
        ROWS[1200 + number :: 4].to_csv(part, index=False)
    upload(s3, home / "parts", "parts")
    return home


@pytest.fixture
def fetches(monkeypatch):
    got, get = [], Objects.get
    monkeypatch.setattr(Objects, "get", lambda *given: (got.append(given[1]), get(*given)))
    return got


def test_a_sweep_its_report_and_its_scores_equal_the_local_ones(home, s3, fetches, capsys):
    another_machine()
    assert main(["report", "runs=s3://team/sweep", "baseline=lr"]) == 0
    assert "The report is s3://team/sweep/report.html" in capsys.readouterr().out
    assert {name.split("/")[0] for name in names(s3, "sweep")} == {
        p.name for p in (home / "sweep").iterdir()
    }
    for name in ("lr_seed-0", "fm_seed-0"):
        np.testing.assert_array_equal(
            *map(scores_of, (f"s3://team/sweep/{name}", home / "sweep" / name))
        )
    run = Run.skim(run_at(RUN))
    assert run.config["data"]["path"] == "s3://team/log"
    assert run.metrics["table_versions"] == {"s3://team/log": 2}

    command = ["predict", f"run={RUN}", "input=s3://team/parts", "output=s3://team/scores.parquet"]
    assert main(command) == 0
    local = gmtctr.predict(home / "sweep" / "lr_seed-0", home / "parts")
    pd.testing.assert_frame_equal(pd.read_parquet(*find_files("s3://team/scores.parquet")), local)
    fetches.clear()
    s3.put("parts/dt=1/3.csv", (home / "parts" / "dt=1" / "3.csv").read_bytes() + b"\n")
    assert len(find_files("parts/*=1/*.csv", "s3://team")) == 2
    assert main(command) == 0
    assert fetches == ["dt=1/3.csv"]
    s3.put("parts/dt=1/3.csv", home / "parts" / "dt=1" / "3.csv")
    another_machine()
    assert main(command) == 0  # It replaces its own scores, but nothing else.
    assert main([*command[:-1], "output=s3://team/parts/dt=0/0.csv"]) == 1
    assert "s3://team/parts/dt=0/0.csv exists" in capsys.readouterr().err


def test_init_writes_a_config_there_that_trains(home, s3):
    assert (
        main(["init", "path=s3://team/parts", *JOB[:-1], "outcomes=[]", "out=s3://team/my.yaml"])
        == 0
    )
    metrics = gmtctr.train("data=s3://team/my.yaml", f"init_from={RUN}", "model=lr", out=home / "i")
    assert sum(metrics["rows"].values()) == 1200


def test_an_iceberg_table_and_a_web_file_are_read(s3, tmp_path):
    upload(s3, iceberg_table(tmp_path), "iceberg")
    shutil.rmtree(tmp_path / "shop")
    assert rows_of("s3://team/iceberg") == [0, 1, 2, 3, 5]
    with pytest.raises(InputError, match="deleted and replaced rows"):
        rows_of("s3://team/iceberg/data")
    pd.DataFrame({"n": [7]}).to_parquet(tmp_path / "a b.parquet")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as web, ThreadPoolExecutor() as pool:
        pool.submit(web.serve_forever, 0.01)
        try:
            assert rows_of(f"http://127.0.0.1:{web.server_port}/a%20b.parquet") == [7]
        finally:
            web.shutdown()


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_broken_upload_is_no_run_and_can_be_made_good(elsewhere, home, s3, monkeypatch):
    out, put = f"s3://team/broken-{elsewhere}", Objects.put
    train = partial(gmtctr.train, *JOB, "model=lr", f"data.path={home / 'log.csv'}", out=out)

    def failing(objects, name, content):
        if name == "metrics.json":
            raise InputError("Timed out.")
        put(objects, name, content)

    with monkeypatch.context() as patch:
        patch.setattr(Objects, "put", failing)
        with pytest.raises(InputError, match="kept in the cache"):
            train()
    assert "config.yaml" in (sent := names(s3, out.rpartition("/")[2]))
    assert "manifest.json" not in sent
    with pytest.raises(InputError, match="There is nothing at"):
        gmtctr.Predictor(out)
    if elsewhere:
        another_machine()
    train(resume=not elsewhere)
    another_machine()
    np.testing.assert_array_equal(scores_of(out), scores_of(RUN))
    with pytest.raises(InputError, match=f"^{out} already exists"):
        train()


@pytest.mark.parametrize(
    ("out", "secret", "cause"),
    [
        ("s3://none/run", None, "s3://none/run: Access Denied"),
        ("s3://team/new", "hunter2", "SignatureDoesNotMatch"),
        ("s3://me:hunter2@team/new", None, "has a password"),
        ("s3://team/new?sig=hunter2", None, "has a password"),
    ],
)
def test_a_wrong_place_or_key_stops_before_training(out, secret, cause, s3, monkeypatch, capsys):
    if secret:
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.config["access_key_id"])
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
    assert main(["train", f"out={out}"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert "hunter2" not in line
    assert s3.config["access_key_id"] not in line


@pytest.fixture(scope="module")
def add_node(s3):
    if not find_spec("ray"):  # It reads the cluster's environment as it is imported.
        pytest.skip("Ray is not installed")
    with ray_cluster() as add:
        import ray

        ray.init(logging_level="ERROR")  # once, so that the tests share their workers
        yield add
        ray.shutdown()


def test_a_search_and_a_backtest_on_ray_equal_the_local_ones(home, add_node, monkeypatch):
    pytest.importorskip("optuna")
    monkeypatch.chdir(home)  # which is not the workers' folder
    job = [*JOB, "model=lr", "data.path=log.csv"]
    for command, size in ((gmtctr.tune, "trials=3"), (gmtctr.backtest, "folds=2")):
        local = command(*job, size, out=f"{size}-local")
        spread = command(*job, size, "hydra/launcher=ray", out=f"{size}-ray")
        pd.testing.assert_frame_equal(*(getattr(r, "periods", r) for r in (local, spread)))


def test_ray_scores_a_folder_or_a_table_and_takes_a_predictor(home, s3, add_node):
    import ray

    local = gmtctr.predict(RUN, home / "parts")
    assert (
        main(
            ["predict", "engine=ray", f"run={RUN}", "input=s3://team/parts", "output=s3://team/out"]
        )
        == 0
    )
    assert names(s3, "out") == {f"dt={n // 2}/part-0000{n}.parquet" for n in range(4)}
    found = pd.concat(map(pd.read_parquet, find_files("s3://team/out")), ignore_index=True)
    pd.testing.assert_frame_equal(found, local)
    gmtctr.predict(RUN, "s3://team/log", home / "table", engine="ray")
    pd.testing.assert_frame_equal(
        pd.read_parquet(home / "table"), gmtctr.predict(RUN, home / "delta")
    )

    (faulty := shutil.copytree(home / "parts", home / "faulty") / "z.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=r"z\.csv has no column"):
        gmtctr.predict(RUN, faulty.parent, home / "none", engine="ray")
    assert not list(home.glob("*none"))

    with gmtctr.Predictor(RUN) as predictor:
        assert len(pickle.dumps(predictor)) < 1000
        sent = ray.remote(lambda own, rows: own.score(rows)).remote(predictor, ROWS[:50])
        np.testing.assert_array_equal(ray.get(sent), predictor.score(ROWS[:50]))


def test_ray_writes_the_local_lists(home, add_node):
    settings = *JOB, "model=lightgbm", f"data.path={home / 'log.csv'}"
    gmtctr.train(*settings, out=(run := "s3://team/trees"))
    (asked := home / "asked").mkdir()
    for number in range(2):
        ROWS[["user"]].drop_duplicates()[number:20:2].to_csv(asked / f"{number}.csv", index=False)
    parts = gmtctr.recommend(run, asked, home / "lists", engine="ray", top=3)
    assert parts["rows"].tolist() == [30, 30]
    local = gmtctr.recommend(run, asked, top=3)
    pd.testing.assert_frame_equal(pd.read_parquet(home / "lists"), local)


def kill_at_work(node, task):
    def is_at_work():
        with suppress(psutil.Error):
            return any(task in own.name() for own in psutil.Process(node.pid).children(True))

    wait_until(is_at_work)
    kill(node)


def test_every_row_is_scored_once_though_a_node_is_killed(home, add_node):
    def work(scorer, source, output):  # so that each node still holds a part
        while not (home / "killed").exists():
            time.sleep(0.05)
        predict_rows(scorer, source, output, "score")

    node = add_node()
    with closing(Scorer(RUN)) as scorer, ThreadPoolExecutor() as pool:
        parts = pool.submit(map_parts, scorer, work, "s3://team/parts", home / "scored")
        try:
            kill_at_work(node, "ray::Map")
        finally:
            (home / "killed").touch()
        assert parts.result()["rows"].tolist() == [300] * 4
    found = pd.concat(map(pd.read_parquet, parts.result()["output"]), ignore_index=True)
    pd.testing.assert_frame_equal(found, gmtctr.predict(RUN, home / "parts"))


def test_a_sweep_on_ray_equals_the_local_one_though_a_node_is_killed(home, s3, add_node):
    node, spread = add_node(), ("hydra/launcher=ray", "data.path=s3://team/log")
    with ThreadPoolExecutor() as pool:
        sweep = pool.submit(gmtctr.sweep, *SWEEP, *spread, out="s3://team/ray")
        kill_at_work(node, "ray::_work")
        assert not sweep.result().failures
    for name in ("lr_seed-0", "fm_seed-0"):
        np.testing.assert_array_equal(
            *map(scores_of, (f"s3://team/ray/{name}", home / "sweep" / name))
        )
    assert {name.split("/")[0] for name in names(s3, "ray")} == {
        p.name for p in (home / "sweep").iterdir()
    }


def test_a_nightly_retraining_promotes_and_the_server_follows(home, s3, monkeypatch):
    delta, events = pytest.importorskip("deltalake"), home / "events.sqlite"
    with gmtctr.Predictor(RUN) as predictor, pytest.raises(StoreError, match="Add events="):
        predictor.add_events(ROWS[-1:])
    s3.put("current", f"{RUN}\n".encode())
    request = {"rows": ROWS[:5][["user", "item", "surface"]].to_dict("records")}
    with app_client("s3://team/current", events=events) as client:
        assert client.post("/v1/events", json={"rows": ROWS[-50:].to_dict("records")}).is_success
        delta.write_deltalake(home / "delta", ROWS[1200:-50], mode="append")
        upload(s3, home / "delta", "log")
        night = {"out": "s3://team/runs/night", "promote": "s3://team/current", "events": events}
        result = gmtctr.retrain(run="s3://team/current", **night)
        assert result.summary.endswith("s3://team/current now names s3://team/runs/night.")
        assert s3.get("current").bytes() == b"s3://team/runs/night\n"
        another_machine()
        assert gmtctr.retrain(run="s3://team/current", **night).summary == result.summary

        ROWS[:-50].to_csv(home / "log.csv", index=False)
        gmtctr.retrain(run=home / "sweep" / "lr_seed-0", out=home / "night", events=events)
        np.testing.assert_array_equal(scores_of("s3://team/current"), scores_of(home / "night"))
        assert (
            client.post("/v1/reload", json={}).json()["run"]
            == Run.skim(run_at("s3://team/current")).id
        )
        s3.put("current", b"s3://team/runs/none")
        assert "There is nothing at s3://team/runs/none" in client.post("/v1/reload", json={}).text
        with gmtctr.Predictor(home / "night", events=events) as predictor:
            expected = predictor.score(pd.DataFrame(request["rows"]))
        np.testing.assert_allclose(
            client.post("/v1/score", json=request).json()["scores"], expected
        )
