"""MLflow's own server runs on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

import gmtctr
from gmtctr.cli import main
from tests.logs import planted

JOB = ["data.path=log.csv", "data.user=user", "data.item=item", "data.label=click", "model=fm"]
JOB.append("trainer.max_steps=2")
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}

pytestmark = pytest.mark.skipif(
    not all(map(find_spec, ("mlflow", "flask", "flask_cors"))),
    reason="MLflow's server needs mlflow-skinny, flask and flask-cors",
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    planted(400).to_csv("log.csv", index=False)


@pytest.fixture
def server(tmp_path):
    """Its URL, and a function that starts it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    store = {"FILE_STORE": "sqlite:///server.db", "ARTIFACT_ROOT": "mlflow-artifacts:/"}
    store |= {"SERVE_ARTIFACTS": "true", "ARTIFACT_DESTINATION": str(tmp_path / "artifacts")}
    command = [sys.executable, "-m", "flask", "-A", "mlflow.server:app", "run", f"-p{address[1]}"]
    started = []

    def start():
        own = {f"_MLFLOW_SERVER_{name}": value for name, value in store.items()}
        started.append(subprocess.Popen(command, env=os.environ | own))
        while started[0].poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(address):
                    return
            time.sleep(0.1)

    yield f"http://127.0.0.1:{address[1]}", start
    for process in started:
        process.kill()
        process.wait()


def test_a_server_that_was_down_gets_each_run_once_and_no_secret_shows(server, monkeypatch, capsys):
    from mlflow import MlflowClient

    url, start = server
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "sesame")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")  # A new server makes its tables first.
    command = ["train", "-m", *JOB, "seed=0,1", f"tracking={url}", "out=sweep"]
    assert main(command) == 0
    assert (said := "".join(capsys.readouterr())).count("Not everything reached") == 1
    start()
    assert [main(command), main(command)] == [0, 0]
    assert "Not everything" not in (later := "".join(capsys.readouterr()))
    files = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert not any(b"sesame" in own for own in (said.encode(), later.encode(), *files))

    client = MlflowClient(url)
    runs = client.search_runs([client.get_experiment_by_name("log").experiment_id])
    assert sorted(run.info.run_name for run in runs) == ["fm_seed-0", "fm_seed-1"]
    for run in runs:
        metrics = json.loads(Path("sweep", run.info.run_name, "metrics.json").read_text())
        assert (run.info.status, run.data.params["trainer.max_steps"]) == ("FINISHED", "2")
        assert run.data.metrics["test.auc"] == metrics["test"]["auc"]
        curve = client.get_metric_history(run.info.run_id, "curve.logloss")
        assert [point.value for point in curve] == [point["logloss"] for point in metrics["curve"]]
        page = client.download_artifacts(run.info.run_id, "report.html", ".")
        assert Path(page).read_bytes() == Path("sweep/report.html").read_bytes()


def test_a_server_that_hangs_is_asked_twice_and_costs_no_run(monkeypatch, caplog):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert not gmtctr.sweep(*JOB, "seed=0,1,2", tracking=url, out="sweep").failures
        silent.setblocking(False)
        for _ in range(2):
            silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert "Timeout" in caplog.text


@pytest.mark.parametrize("uri", ["http://me:sesame@127.0.0.1:1", "http://127.0.0.1:1?key=sesame"])
def test_a_secret_in_the_uri_is_refused_before_training(uri, capsys):
    assert main(["train", *JOB, f"tracking={uri}", "out=run"]) == 1
    assert "MLFLOW_TRACKING_TOKEN" in (said := capsys.readouterr().err)
    assert "sesame" not in said
    assert not Path("run").exists()
