"""What each release after the first stored, by scripts/make_fixture.py. Never change its files."""

import json
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.cli import main
from gmtctr.data.added import Intake
from gmtctr.data.dataset import Dataset
from gmtctr.graph.store.graph import Graph
from gmtctr.runs.folder import Run
from gmtctr.runs.manifest import FORMAT_VERSION
from scripts.make_fixture import GMT, LATE, LOG, RELEASE
from tests.runs.test_fixtures import FIXTURES, spelt_out_job

STORE = {"events": "events.db"}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


@pytest.fixture(params=range(2, RELEASE + 1))
def unpack(request):
    return partial(unpacked, release=request.param)


def unpacked(name, release=RELEASE):
    shutil.unpack_archive(FIXTURES / f"{name}-{release}.zip")
    return read("expected.json")


def assert_scores(expected, tolerance=1e-5, **settings):
    found = gmtctr.predict("run", "rows.csv", **settings)
    for name, scores in expected.items():
        np.testing.assert_allclose(found[name], scores, 0, tolerance)


def assert_test_figures():
    stored, found = read("run/metrics.json")["test"], gmtctr.evaluate("run")
    assert found["logloss"] == pytest.approx(stored["logloss"], 1e-5)
    assert found["targets"]["buy"]["logloss"] == pytest.approx(
        stored["targets"]["buy"]["logloss"], 1e-5
    )


def retrain(out):
    return gmtctr.retrain(run="run", out=out, **STORE)


def backtest():
    return gmtctr.backtest(**spelt_out_job(), folds=2, out="backtest")


def tune():
    return gmtctr.tune(**read("job.json") | {"model": "searched.yaml"}, trials=2, out="search")


def test_the_present_format_of_runs_has_a_fixture():
    shutil.unpack_archive(sorted(FIXTURES.glob("run-*.zip"))[-1])
    assert read("run/manifest.json")["format_version"] == FORMAT_VERSION


def test_a_run_with_every_optional_part_gives_its_scores_and_figures(unpack):
    expected = unpack("run")
    (stored,) = Run.open(Path("run")).evaluations()
    assert stored["auc"] == expected["delayed_auc"]
    assert len(gmtctr.report("run").targets) == 2
    assert_scores(expected["scores"])
    assert_test_figures()


def test_an_event_replaces_the_stored_row_that_has_its_id(unpack):
    expected = unpack("run")
    counts = gmtctr.update("run", "corrections.csv", correct=True)
    assert counts == gmtctr.Added(replaced=16, repeated=12)
    assert_scores(expected["corrected"])
    moved = np.subtract(expected["corrected"]["score"], expected["scores"]["score"])
    assert np.abs(moved).max() > 1e-4


def test_a_retrained_run_gives_its_scores_with_its_store(unpack):
    expected = unpack("retrained")
    assert_scores(expected["scores"], **STORE)
    Path("run/store.json").unlink(missing_ok=True)
    without = gmtctr.predict("run", "rows.csv")["score"]
    assert (without - expected["scores"]["score"]).abs().max() > 1e-4
    assert_test_figures()


def test_a_store_has_its_latest_events_and_keeps_out_withdrawn_ones(unpack):
    unpack("retrained")
    assert main(["events", "export", "events=events.db", "output=again.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), stored := pd.read_csv("exported.csv"))
    with closing(sqlite3.connect("events.db")) as sql:
        (given,) = sql.execute("SELECT given FROM gmtctr_changes WHERE key = 'e1090'").fetchone()
    rows = pd.concat([stored[-2:], pd.DataFrame([json.loads(given)])])
    counts = gmtctr.update("run", rows, **STORE)
    assert (counts.added, counts.repeated, counts.dropped) == (0, 2, 1)


def test_a_retraining_repeats_its_stored_outcome(unpack):
    expected = unpack("retrained")
    Path("current").symlink_to(expected["link"], True)
    found = gmtctr.retrain(run="current", out="run", promote="current", **STORE)
    assert (found.outcome, found.summary) == ("promoted", expected["summary"])
    assert len(found.table) == 2


def test_a_killed_retraining_goes_on_with_the_same_events(unpack):
    """The store has more by now, and the run has the only copy of those that were pruned."""
    expected = unpack("retrained")
    retrain("next")
    assert read("next/metrics.json")["rows"] == expected["next_rows"]


def test_a_checkpoint_resumes_and_ends_as_an_unbroken_run(unpack, caplog):
    expected = unpack("checkpoint")
    with caplog.at_level("INFO", "gmtctr"):
        gmtctr.train(**spelt_out_job(), resume=True, out="run")
    assert f"from step {expected['step']}" in caplog.text
    assert_scores(expected["scores"], 1e-4)


def test_the_command_that_began_a_checkpoint_resumes_it_though_defaults_have_changed(unpack):
    expected = unpack("checkpoint")
    gmtctr.train(**LOG | LATE | GMT, resume=True, out="run")
    assert_scores(expected["scores"], 1e-4)


def test_a_backtest_a_search_and_an_exported_graph_are_read_back(unpack, monkeypatch):
    expected = unpack("experiments")
    monkeypatch.setattr("gmtctr.training.step.Stepper.step", None)  # nothing is trained again
    monkeypatch.setattr("gmtctr.experiments.backtest.score_rows", None)
    found = backtest()
    assert not found.failures
    assert found.decay["aged"].tolist() == pytest.approx(expected["aged"])
    assert tune()["valid_auc"].tolist() == expected["valid_auc"]
    graph = gmtctr.load_pyg("graph")
    assert (graph["user"].raw_id, graph.num_edges) == (expected["users"], expected["edges"])


READERS = {
    "run/run/manifest.json": lambda: gmtctr.evaluate("run"),
    "run/run/data/dataset.json": lambda: Dataset.load(Path("run/data")),
    "run/run/graph/graph.json": lambda: Graph.load(Path("run/graph")),
    "retrained/run/data/added/about.json": lambda: Intake.load("run/data/added"),
    "retrained/run/retraining.json": lambda: retrain("run"),
    "retrained/.next.retraining": lambda: retrain("next"),
    "experiments/backtest/backtest.json": backtest,
    "experiments/search/*.trials.json": tune,
    "experiments/graph/pyg.json": lambda: gmtctr.load_pyg("graph"),
}


@pytest.mark.parametrize("file", READERS)
def test_a_newer_format_is_refused(file):
    archive, pattern = file.split("/", 1)
    unpacked(archive)
    (path,) = Path().glob(pattern)
    assert read(path)["format_version"] >= 1
    path.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(gmtctr.InputError, match=r"needs a newer gmtctr|99.* Upgrade gmtctr"):
        READERS[file]()


def test_a_newer_store_is_refused_even_if_it_has_other_columns():
    unpacked("retrained")
    with closing(sqlite3.connect("events.db")) as sql:
        sql.executescript(
            "UPDATE gmtctr_about SET format_version = 99;"
            "ALTER TABLE gmtctr_about RENAME COLUMN pruned TO trimmed"
        )
    with pytest.raises(gmtctr.InputError, match="format 99, which needs a newer gmtctr"):
        gmtctr.predict("run", "rows.csv", **STORE)
