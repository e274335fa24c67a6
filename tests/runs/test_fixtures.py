"""Runs that the first release wrote, on simulated data. If these fail, mend the code, not them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmtctr

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(FIXTURES / "run-1.zip", tmp_path)
    return tmp_path


def test_a_stored_run_gives_its_stored_scores(folder):
    stored = pd.read_parquet(folder / "run" / "predictions.parquet")
    rows = stored.drop(columns="score").rename(columns={"user": "user_id", "item": "video_id"})
    np.testing.assert_allclose(
        gmtctr.predict(folder / "run", rows)["score"], stored["score"], 0, 1e-5
    )
    frozen = gmtctr.predict(folder / "run", rows, visibility="frozen")["score"]
    assert (frozen - stored["score"]).abs().max() > 1e-3  # so the graph's content is checked too
    assert len(gmtctr.report(folder / "run").table) == 1


def test_a_stored_journal_gives_its_stored_scores(folder):
    later = pd.read_csv(folder / "later.csv")
    with gmtctr.Predictor(folder / "run") as predictor:
        np.testing.assert_allclose(predictor.score(later), later["expected"], 0, 1e-5)


def unpack(name, folder):
    """Put an archive in `folder`, and return its stored scores."""
    shutil.unpack_archive(FIXTURES / f"{name}.zip", folder)
    return json.loads((folder / "expected.json").read_text())


def assert_scores(folder, expected, tolerance=1e-5):
    (rows,) = folder.glob("rows.*")
    scores = gmtctr.predict(folder / "run", rows)["score"]
    np.testing.assert_allclose(scores, expected, 0, tolerance)


@pytest.mark.parametrize("name", ["lightgbm-1", "din-1", "journal-1", "text-1", "parquet-1"])
def test_each_kind_of_stored_run_gives_its_stored_scores_and_figures(name, tmp_path):
    assert_scores(tmp_path, unpack(name, tmp_path)["scores"])
    stored = json.loads((tmp_path / "run" / "metrics.json").read_text())["test"]
    assert gmtctr.evaluate(tmp_path / "run")["logloss"] == pytest.approx(stored["logloss"], 1e-5)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("lightgbm-1", pd.read_csv),
        ("din-1", pd.read_csv),
        ("journal-1", pd.read_csv),
        ("text-1", lambda path: pd.read_csv(path, sep=";", dtype=str, keep_default_na=False)),
        ("parquet-1", pd.read_parquet),
    ],
    ids=["lightgbm-1", "din-1", "journal-1", "text-1", "parquet-1"],
)
def test_a_predictor_gives_the_stored_scores_for_a_data_frame(name, read, tmp_path):
    expected = unpack(name, tmp_path)["scores"]
    (rows,) = tmp_path.glob("rows.*")
    with gmtctr.Predictor(tmp_path / "run") as predictor:
        np.testing.assert_allclose(predictor.score(read(rows)), expected, 0, 1e-5)


def test_the_events_of_a_stored_journal_can_be_corrected(tmp_path):
    expected = unpack("journal-1", tmp_path)
    assert_scores(tmp_path, expected["scores"])
    rows = pd.read_csv(tmp_path / "corrections.csv")  # 60 retries, and then 60 corrections
    assert gmtctr.update(tmp_path / "run", rows[:60]) == gmtctr.Added(repeated=60)
    assert gmtctr.update(tmp_path / "run", rows[60:], correct=True) == gmtctr.Added(replaced=60)
    assert_scores(tmp_path, expected["corrected"])
    assert np.abs(np.subtract(expected["corrected"], expected["scores"])).max() > 1e-3


def spelt_out_job():
    """The settings of `job.json`, as keywords."""
    settings = json.loads(Path("job.json").read_text())
    for group in ("data", "model", "graph", "trainer"):
        Path(f"{group}.yaml").write_text(json.dumps(settings[group]))
        settings[group] = f"{group}.yaml"
    return settings


def test_the_command_that_began_a_checkpoint_resumes_it_though_defaults_have_changed(
    tmp_path, monkeypatch
):
    expected = unpack("checkpoint-1", tmp_path)
    monkeypatch.chdir(tmp_path)
    job = {"data": spelt_out_job()["data"], "resume": True, "out": "run"}
    tiny = ["model.width=8", "model.hidden=[16]", "model.embedding.dim=4", "trainer.max_steps=60"]
    tiny += ["trainer.learning_rate=0.01", "trainer.embedding_prior=0"]
    with pytest.raises(gmtctr.InputError, match="layers=2, not 3"):
        gmtctr.train(*tiny, "model.layers=3", **job)
    metrics = gmtctr.train(*tiny, **job)
    assert_scores(tmp_path, expected["scores"], 1e-4)

    assert gmtctr.train(*tiny, **job) == metrics  # as when a scheduler repeats the command
    with pytest.raises(gmtctr.InputError, match="layers=2, not 3"):
        gmtctr.train(*tiny, "model.layers=3", **job)


def test_a_stored_checkpoint_resumes_and_ends_as_an_unbroken_run(tmp_path, monkeypatch, caplog):
    expected = unpack("checkpoint-1", tmp_path)
    monkeypatch.chdir(tmp_path)
    with caplog.at_level("INFO", "gmtctr"):
        gmtctr.train(**spelt_out_job(), resume=True, out="run")
    assert "from step 50" in caplog.text  # training from the start would give these scores too
    assert_scores(tmp_path, expected["scores"], 1e-4)
