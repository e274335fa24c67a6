"""Runs that earlier releases wrote, on simulated data. If these fail, mend the code, not them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.runs.manifest import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    shutil.unpack_archive(FIXTURES / f"run-{request.param}.zip", tmp_path)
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
