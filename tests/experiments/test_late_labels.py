"""No score knows of a label before its time."""

import numpy as np
import pandas as pd
import pytest

import gmtctr
from tests.late_logs import EVENTS, TABLE, as_events, coin_visits
from tests.logs import train_on

COINS = coin_visits()
QUICK = "trainer.max_steps=40", "trainer.learning_rate=0.01", "graph.neighbours=3"
FORMS = {"table": (COINS, TABLE), "events": (as_events(COINS), EVENTS)}


@pytest.mark.parametrize("model", ["lightgbm", "gmt", "din", "popularity"])
@pytest.mark.parametrize("form", FORMS)
def test_a_coin_that_is_tossed_later_cannot_be_foretold(model, form, tmp_path):
    rows, data = FORMS[form]
    metrics = train_on(rows, tmp_path, f"model={model}", *QUICK, **data, window="2h")[1]
    assert metrics["test"]["auc"] == pytest.approx(0.5, abs=0.12)  # 150 visits: 2.5 errors


@pytest.mark.parametrize("model", ["lightgbm", "gmt"])
def test_it_seems_foretold_when_the_label_s_time_is_not_given(model, tmp_path):
    metrics = train_on(COINS, tmp_path, f"model={model}", *QUICK, label="buy")[1]
    assert metrics["test"]["auc"] > 0.9


def test_labels_that_have_arrived_teach_a_new_user_s_taste(tmp_path):
    rows = coin_visits(users=100, taste=0.45)
    metrics = train_on(rows, tmp_path, "model=lightgbm", **TABLE, window="2h")[1]
    assert metrics["test"]["auc"] > 0.8


@pytest.mark.parametrize(
    ("model", "form", "window"),
    [("gmt", "table", "6h"), ("gmt", "events", None), ("lightgbm", "table", None)],
)
def test_changing_a_label_moves_no_score_before_its_time(model, form, window, tmp_path):
    """Here labels take five hours, so some of the validation rows' arrive during the test."""
    rows = coin_visits(400, users=10, items=60)
    change = rows["time"][int(0.9 * len(rows))] + 3 * 3600
    due = rows["time"] // 1800 * 1800 + 5 * 3600
    scores = []
    for name, buy in [("one", rows["buy"]), ("other", rows["buy"] ^ (due >= change))]:
        own = rows.assign(buy=buy, buy_time=due.astype("Int64").where(buy == 1))
        own, data = (own, TABLE) if form == "table" else (as_events(own), EVENTS)
        run = train_on(own, tmp_path / name, f"model={model}", *QUICK, **data, window=window)[0]
        scores.append(gmtctr.predict(run, rows[["user", "item", "time"]])["score"])
    before = rows["time"] <= change
    np.testing.assert_array_equal(scores[0][before], scores[1][before])
    assert (scores[0] != scores[1]).any()


@pytest.mark.parametrize("form", FORMS)
def test_a_later_file_is_judged_as_the_test_rows_are(form, tmp_path):
    rows, data = FORMS[form]
    run = train_on(rows[:3000], tmp_path, "model=lightgbm", **data, window="2h")[0]
    figures = gmtctr.evaluate(run, rows[3000:3400])
    views = rows[3000:3400].query("event == 'view'") if form == "events" else rows[3000:3400]
    closed = views[views["time"] + 7200 <= views["time"].max()]
    assert f"Left out {len(views) - len(closed)} rows whose window" in figures["notes"][0]
    with gmtctr.Predictor(run) as predictor:
        predictor.add_events(rows[3000:3400])
        score = predictor.score(closed)
    label = pd.merge(closed[["user", "item", "time"]], COINS)["buy"]
    assert figures["rows"] == len(closed)
    assert figures["logloss"] == pytest.approx(-np.log(np.where(label, score, 1 - score)).mean())
