"""Scores and figures for someone who posts no new events."""

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.errors import InputError
from gmtctr.metrics import auc
from tests.data.samples import COLUMNS, START

DAY = 86_400


def fads(rows=12_000, days=30):
    """Each item's appeal is drawn anew every day, so old history says nothing."""
    random = np.random.default_rng(0)
    time, item = np.sort(random.integers(days * DAY, size=rows)), random.integers(20, size=rows)
    appeal = random.permuted(np.tile(np.linspace(-4, 1, 20), (days, 1)), axis=1)
    chance = 1 / (1 + np.exp(-appeal[time // DAY, item]))
    click = (random.random(rows) < chance).astype(int)
    user = random.integers(300, size=rows)
    return pd.DataFrame({"user": user, "item": item, "time": START + time, "click": click})


LOG, LATER = fads()[:10_000], fads()[10_000:]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    run, data = tmp_path_factory.mktemp("stale") / "run", {"path": LOG, **COLUMNS}
    return run, gmtctr.train("model=lightgbm", "model.trees=60", data=data, out=run)


def test_train_and_the_report_give_the_figure_with_no_new_events(trained):
    run, metrics = trained
    stale = metrics["test_without_events"]["auc"]
    assert metrics["test"]["auc"] > 0.68
    tested = LOG[-metrics["rows"]["test"] :]
    with gmtctr.Predictor(run, until=tested.time.min()) as cut_short:
        scores = np.asarray(cut_short.score(tested))
    assert stale == pytest.approx(auc(tested.click.to_numpy(), scores), abs=0.005)
    assert stale < 0.62
    assert f"post no new events, test AUC is {stale:.4f}" in gmtctr.report(run).summary


@pytest.mark.parametrize("days", [0, 30, 1000])
def test_a_score_long_after_the_newest_event_stays_calibrated(trained, days):
    scores = gmtctr.predict(trained[0], LATER.assign(time=LATER.time + days * DAY)).score
    assert scores.mean() == pytest.approx(LATER.click.mean(), abs=0.035)
    assert scores[-1000:].std() < 0.06  # there is nothing left to be sure of


def test_evaluate_judges_no_row_that_the_run_has_used(trained):
    run, metrics = trained
    figures = gmtctr.evaluate(run, LOG)
    assert (figures["rows"], figures["auc"]) == (1000, pytest.approx(metrics["test"]["auc"]))
    with pytest.raises(InputError, match="Left out 500 rows that the run was trained"):
        gmtctr.evaluate(run, LOG[:500])
