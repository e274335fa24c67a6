"""No score knows of a label before its time."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import gmtctr
from tests.late_logs import EVENTS, START, TABLE, as_events, coin_visits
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
def test_it_seems_foretold_when_the_label_is_said_to_be_known_at_once(model, tmp_path):
    metrics = train_on(COINS, tmp_path, f"model={model}", *QUICK, label="buy", known=["buy"])[1]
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


@pytest.mark.parametrize("window", [None, "3h"])
def test_outcomes_and_targets_that_come_with_a_label_wait_for_it(window, tmp_path):
    """Some labels come only after the log's end, so the two logs are alike until then."""
    rows = coin_visits(300, users=10, items=60).assign(slot=lambda own: own.index % 4)
    slow, end = (rows.index // 4 % 5 == 0) & (rows["buy"] == 0), rows["time"].max()
    scores = []
    for name, buy in [("one", rows["buy"]), ("other", rows["buy"] | slow)]:
        own = rows.assign(buy=buy, buy_time=rows["buy_time"].fillna(end + 86_400).where(buy == 1))
        own = own.assign(
            spent=(buy * (rows.index % 50)).where(buy == 1), gift=buy * rows["slot"] % 2
        )
        data = {"outcomes": ["spent"], "targets": ["gift"], "position": "slot", "window": window}
        data["known"] = ["window"]  # or else the audit asks for one
        quick = "model=lr", "features.history=true", "trainer.max_steps=10"
        run = train_on(own, tmp_path / name, *quick, **TABLE, **data)[0]
        scores.append(gmtctr.predict(run, rows[["user", "item", "time"]]).filter(like="score"))
    pd.testing.assert_frame_equal(*scores, check_exact=True)


@pytest.mark.parametrize("form", FORMS)
def test_a_refit_learns_no_label_whose_window_is_open_at_the_log_s_end(form, tmp_path):
    """The model reads no history, so only its weights can move a score."""
    rows, quick = coin_visits(200, users=10, items=60), ["model=lr", "trainer.max_steps=10"]
    is_open = rows["time"] + 6 * 3600 > rows["time"].max()
    last_closed = rows.index // 4 == is_open.argmax() // 4 - 1

    def refitted(name, flipped):
        buy, due = rows["buy"] ^ flipped, (rows["time"] // 1800 * 1800 + 3780).astype("Int64")
        own = rows.assign(buy=buy, buy_time=due.where(buy == 1))
        (own if form == "table" else as_events(own)).to_csv(tmp_path / "log.csv", index=False)
        metrics = gmtctr.train(refit=run, out=tmp_path / name)
        assert metrics["rows"]["train"] == (~is_open).sum()
        return gmtctr.predict(tmp_path / name, rows[["user", "item", "time"]])["score"]

    lines = rows if form == "table" else as_events(rows)
    run = train_on(lines, tmp_path, *quick, **FORMS[form][1], window="6h")[0]
    whole_visits = is_open.groupby(rows.index // 4).transform("all")
    scores = refitted("same", False)
    np.testing.assert_array_equal(refitted("open", whole_visits), scores)
    assert (refitted("closed", last_closed) != scores).any()


def test_a_start_from_weights_that_know_later_labels_is_refused(tmp_path):
    def dates(valid):
        return {"dates": [str(START + hours * 3600) for hours in (valid, 200)]}

    quick = "model=lr", "trainer.max_steps=1"
    run = train_on(COINS[:2000], tmp_path, *quick, **TABLE, window="1d", split=dates(100))[0]
    with pytest.raises(gmtctr.InputError, match="no later than the labels"):
        gmtctr.train(init_from=run, data={"split": dates(90)}, out=tmp_path / "early")
    gmtctr.train(init_from=run, out=tmp_path / "same")


def test_a_backtest_finds_the_same_rows_in_folds_that_hide_different_labels(tmp_path):
    rows = coin_visits(600, items=10)
    rows["buy_time"] += 86_400
    quick = "model=lr", "trainer.max_steps=20"
    data = TABLE | {"path": rows, "known": ["window"]}
    found = gmtctr.backtest(*quick, data=data, folds=2, out=tmp_path / "out")
    later = pd.read_parquet(tmp_path / "out/fold-2/lr_seed-0/predictions.parquet")
    score = gmtctr.predict(tmp_path / "out/fold-1/lr_seed-0", later[["user", "item"]])["score"]
    assert found.decay["aged"].item() == pytest.approx(roc_auc_score(later["label"], score))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A run that reads pages, and its log. A purchase has its view's page, and no context."""
    lines = as_events(COINS[:1600].assign(page=np.arange(1600) // 4, price=np.arange(1600) / 7))
    lines["price"] = lines["price"].where(lines["event"] == "view")
    data = EVENTS | {"window": "2h", "page": "page", "context": ["price"]}
    quick = "model=lr", "features.page=true", "trainer.max_steps=5"
    return train_on(lines, tmp_path_factory.mktemp("shop"), *quick, **data)[0], lines


@pytest.mark.parametrize("prefix", ["", "new "])
def test_a_file_from_the_log_s_own_period_is_labelled_by_its_own_events(shop, prefix):
    views = coin_visits(100, seed=1).assign(price=1.0, user=lambda own: prefix + own["user"])
    closed = views[views["time"] + 7200 <= views["time"].max()]
    score = gmtctr.predict(shop[0], closed)["score"]
    figures = gmtctr.evaluate(shop[0], as_events(views))
    assert "The input has no 'page', so its pages are not known." in figures["notes"]
    assert figures["rows"] == len(closed)
    assert figures["calibration"] == pytest.approx(score.sum() / closed["buy"].sum())
    with pytest.raises(gmtctr.InputError, match="covers more than a window"):
        gmtctr.evaluate(shop[0], as_events(views[:4]))


def test_a_purchase_gets_no_score_and_moves_none_on_its_page(shop):
    run, lines = shop
    shown = (lines["event"] == "view").to_numpy()
    with gmtctr.Predictor(run) as predictor:
        alone = predictor.score(lines[shown])
        for scores in (predictor.score(lines), gmtctr.predict(run, lines)["score"].to_numpy()):
            np.testing.assert_array_equal(scores[shown], alone)
            assert np.isnan(scores[~shown]).all()


def test_a_file_of_purchases_needs_no_context_columns(shop, tmp_path):
    run, lines = shutil.copytree(shop[0], tmp_path / "run"), shop[1].drop(columns="price")
    lines.query("event == 'buy'")[:3].to_csv(tmp_path / "buys.csv", index=False)
    assert gmtctr.update(run, tmp_path / "buys.csv").added == 3
    lines[:3].to_csv(tmp_path / "views.csv", index=False)
    for command in (gmtctr.update, gmtctr.evaluate):
        with pytest.raises(gmtctr.InputError, match="column 'price'"):
            command(run, tmp_path / "views.csv")
