import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.cli import COMMANDS, main
from tests.logs import planted

LOG = ["data=log", "data.path=log (1).csv", "data.user=user", "data.item=item", "data.label=点击"]
QUICK = [*LOG, "data.time=time", "trainer.max_steps=5"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted(600).rename(columns={"click": "点击"}).to_csv("log (1).csv", index=False)
    return tmp_path


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("command", ["train", "train -m seed=0,1", "graph", "backtest", "tune"])
def test_a_url_is_not_taken_for_a_local_folder(command, folder, capsys):
    assert main([*command.split(), *LOG, "data.time=time", "out=hdfs://bucket/run"]) == 1
    assert "hdfs:// is not read or written" in capsys.readouterr().err
    assert names(folder) == ["log (1).csv"]


def test_train_then_predict_then_evaluate(folder, capsys):
    assert (
        main(["train", *QUICK, "data.context=[surface]", "data.keep=[price]", "out=2024_01_01"])
        == 0
    )
    metrics = json.loads((folder / "2024_01_01" / "metrics.json").read_text())
    assert (metrics["model"], metrics["data"], metrics["seed"]) == ("gmt", "log", 0)
    assert metrics["rows"] == {"train": 480, "valid": 60, "test": 60}
    assert metrics["train_rows_per_second"] > 0
    assert f"{metrics['test']['auc']:.4f}" in capsys.readouterr().out
    stored = pd.read_parquet("2024_01_01/predictions.parquet")
    assert list(stored) == ["user", "item", "time", "price", "label", "score"]

    assert main(["predict", "run=2024_01_01", "input=log (1).csv", "output=scores.csv"]) == 0
    scored = pd.read_csv("scores.csv", dtype=str)
    pd.testing.assert_frame_equal(
        scored.drop(columns="score"), pd.read_csv("log (1).csv", dtype=str)
    )
    np.testing.assert_allclose(scored["score"][540:].astype(float), stored["score"], atol=1e-5)

    assert main(["evaluate", "run=2024_01_01"]) == 0
    assert f"{metrics['test']['logloss']:.4f}" in capsys.readouterr().out
    assert names(folder) == ["2024_01_01", "log (1).csv", "scores.csv"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("data.path=absent.csv", "absent.csv"),
        ("data.user=usr", "no column 'usr'. Did you mean 'user'?"),
        ("data.label=price", "line 2"),
        ("data.time=surface", "cannot be read as a time"),
        ("data.path=empty.csv", "empty.csv"),
        ("data.item=null", "no user or no item"),
        ("trainer.epochs=1", "max_epochs"),
        ("trainer.device=tpu", "trainer.device"),
        ("model.heads=3", "model.heads=3"),
    ],
)
@pytest.mark.parametrize("flags", [[], ["-m"]])
def test_bad_input_gives_a_short_message_and_no_output(folder, capsys, flags, change, message):
    (folder / "empty.csv").write_text("user,item,time,点击\n")
    assert main(["train", *flags, *QUICK, change, "out=run"]) == 1
    error = capsys.readouterr().err
    assert message in error.splitlines()[-1]
    assert "Traceback" not in error
    assert names(folder) == ["empty.csv", "log (1).csv"]


def test_nothing_overwrites_a_run_or_an_input(folder, capsys):
    assert main(["train", *QUICK, "model=fm", "out=run"]) == 0
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert main(["train", *QUICK, "model=lr", "out=run"]) == 1
    assert main(["train", "-m", *QUICK, "model=lr", "out=run"]) == 1
    for output in ("log (1).csv", "run/predictions.parquet"):
        assert main(["predict", "run=run", "input=log (1).csv", f"output={output}"]) == 1
    assert capsys.readouterr().err.count("overwrit") == 4
    assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_failed_job_spares_the_others_and_is_named(folder, capsys):
    sweep = [
        "train",
        "-m",
        *QUICK,
        "model=deepfm",
        "trainer.learning_rate=1e30,0.01",
        "seed=0,1",
        "out=sweep",
    ]
    assert main(sweep) == 1
    capsys.readouterr()
    assert main(["report", "runs=sweep"]) == 0
    printed = capsys.readouterr().out
    assert "deepfm_learning_rate-1e+30_seed-1 failed: The loss" in printed
    aucs = [
        json.loads(path.read_text())["test"]["auc"] for path in folder.glob("sweep/*/metrics.json")
    ]
    assert f"{np.mean(aucs):.4f} ± {np.std(aucs, ddof=1):.4f}" in printed


def test_a_sweep_run_again_does_only_what_is_missing(folder):
    assert main(["train", "-m", *QUICK, "model=fm", "out=sweep"]) == 0
    metrics = folder / "sweep" / "fm_seed-0" / "metrics.json"
    before = metrics.read_text()
    assert main(["train", "-m", *QUICK, "model=fm,lr", "out=sweep"]) == 0
    assert main(["train", "-m", *QUICK, "model=fm", "trainer.max_steps=6", "out=sweep"]) == 1
    assert metrics.read_text() == before
    reports = ["report.csv", "report.html", "report.md"]
    assert names(folder / "sweep") == ["fm_seed-0", "lr_seed-0", *reports]


def test_only_runs_on_the_same_rows_are_compared(folder):
    splits = "data.split.fractions=[0.8,0.1,0.1],[0.6,0.2,0.2]"
    gmtctr.sweep(*QUICK, "model=fm", "model.embedding.dim=2,4", splits, out="sweep")
    table = gmtctr.report("sweep", baseline="fm model.embedding.dim=2").table
    assert table.groupby("contest")["test_rows"].agg(list).sort_values().tolist() == [
        [60, 60],
        [120, 120],
    ]
    for _, lines in table.set_index("model").groupby("contest"):
        wide, narrow = lines.loc["fm model.embedding.dim=4"], lines.loc["fm model.embedding.dim=2"]
        assert wide["difference"] == pytest.approx(wide["auc"] - narrow["auc"])


def test_scores_from_sampled_negatives_are_not_called_probabilities(capsys):
    assert main(["train", *QUICK, "data.label=null", "model=fm", "out=run"]) == 0
    assert main(["report", "runs=run"]) == 0
    assert main(["evaluate", "run=run"]) == 0
    assert main(["predict", "run=run", "input=log (1).csv", "output=scores.csv"]) == 0
    assert capsys.readouterr().out.count("are not probabilities") == 4


def test_graph_prints_counts_and_exports(folder, capsys):
    assert main(["graph", *LOG, "data.time=null", "out=graph", "export=pyg,graphml"]) == 0
    clicks = int(pd.read_csv("log (1).csv").pipe(len))
    data = gmtctr.load_pyg("graph")
    assert data.num_edges == 2 * clicks * 0.8  # an untimed log's held-out rows are no edges
    assert f"{data['user', 'click', 'item'].num_edges}" in capsys.readouterr().out
    assert (folder / "graph" / "graph.graphml").stat().st_size


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_imports_nothing_heavy(command):
    code = f"import sys, gmtctr.cli as c; c.main(['{command}', '--help'])"
    code += "; print('torch' in sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert f"gmtctr {command} " in printed
    assert printed.endswith("False\n")


def test_predict_does_not_import_what_only_training_needs():
    assert main(["train", *QUICK, "out=run"]) == 0
    code = "import sys, gmtctr.cli as c; c.main(sys.argv[1:]); print(*sys.modules)"
    command = [
        sys.executable,
        "-c",
        code,
        "predict",
        "run=run",
        "input=log (1).csv",
        "output=a.csv",
    ]
    printed = subprocess.check_output(command, text=True)
    assert "Scored 600 rows" in printed
    heavy = {"gmtctr.experiments", "hydra", "scipy.sparse", "scipy.special", "torch._dynamo"}
    assert not heavy & set(printed.split())
