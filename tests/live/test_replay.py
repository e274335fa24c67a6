"""Sending each impression and each purchase at its own time gives the offline scores."""

import shutil

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.live import merging
from tests.late_logs import EVENTS, START, TABLE, as_events, coin_visits, random_events
from tests.logs import train_on

QUICK = "trainer.max_steps=20", "trainer.learning_rate=0.01", "graph.neighbours=5"
VIEWS = coin_visits(200, users=8, items=30).assign(event_id=range(800))
VIEWS["cart"] = VIEWS["buy"] | (VIEWS.index // 4 % 3 == 0)
VIEWS["cart_time"] = (VIEWS["time"] + 500).astype("Int64").where(VIEWS["cart"] == 1)
CART = {"name": "cart", "label_time": "cart_time"}


def replayed(run, messages, is_view):
    """The scores that a predictor gives the test rows, and those that the run stored."""
    stored, scores = pd.read_parquet(run / "predictions.parquet"), []
    start, end = stored["time"].agg(["min", "max"])
    with gmtctr.Predictor(run, until=start) as predictor:
        for _, own in messages[messages["sent"].between(start, end)].groupby("sent"):
            scores += predictor.score(own[is_view[own.index]][["user", "item", "time"]]).tolist()
            predictor.add_events(own)
    return scores, stored["score"]


@pytest.mark.parametrize(("model", "window"), [("gmt", "2h"), ("lightgbm", None), ("din", "2h")])
def test_a_table_is_replayed_by_replacing_each_impression(model, window, tmp_path):
    data = TABLE | {"window": window, "targets": [CART]}
    run = train_on(VIEWS, tmp_path, f"model={model}", *QUICK, **data)[0]
    views = VIEWS[VIEWS["time"] >= pd.read_parquet(run / "predictions.parquet")["time"].min()]
    shown = views.assign(sent=views["time"], buy=0, buy_time=None, cart=0, cart_time=None)
    carted = views.assign(sent=views["cart_time"], buy=0, buy_time=None)[views["cart"] == 1]
    bought = views.assign(sent=views["buy_time"])[views["buy"] == 1]
    messages = pd.concat([shown, carted, bought], ignore_index=True)
    np.testing.assert_allclose(*replayed(run, messages, messages.index < len(shown)), 0, 1e-5)


@pytest.mark.parametrize("model", ["gmt", "lightgbm", "gmt graph.non_clicks=false"])
def test_raw_events_are_replayed_as_they_are(model, tmp_path):
    lines = as_events(VIEWS[["user", "item", "time", "buy", "buy_time"]])
    run = train_on(lines, tmp_path, *f"model={model}".split(), *QUICK, **EVENTS, window="2h")[0]
    messages, is_view = lines.assign(sent=lines["time"]), lines["event"] == "view"
    np.testing.assert_allclose(*replayed(run, messages, is_view), 0, 1e-5)
    scores, stored = replayed(run, messages[is_view], is_view)
    assert np.abs(scores - stored).max() > 1e-4


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    return train_on(random_events(700), folder, "model=gmt", *QUICK, **EVENTS, window="20s")[0]


def test_lines_may_come_in_any_order_and_across_merges(shop, tmp_path, monkeypatch):
    """Some of them label training rows, and some come before the impressions that they label."""
    lines = random_events(900, seed=1)[::4].reset_index(drop=True)
    asked = random_events(950, seed=2)[::10].drop(columns="event")
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "cache"))
    scores = []
    for name, parts, merge_after in [("whole", 1, 10**6), ("parts", 9, 10**6), ("merged", 9, 20)]:
        monkeypatch.setattr(merging, "MERGE_AFTER", merge_after)
        run = shutil.copytree(shop, tmp_path / name)
        with gmtctr.Predictor(run) as writer, gmtctr.Predictor(run) as reader:
            before = reader.score(asked)
            for rows in np.array_split(np.random.default_rng(0).permutation(len(lines)), parts):
                writer.add_events(lines.iloc[rows])
            scores.append(np.r_[reader.score(asked), reader.score(asked.drop(columns="time"))])
    assert list(tmp_path.glob("cache/merged/*/data"))
    assert np.abs(scores[0][: len(asked)] - before).max() > 1e-3
    np.testing.assert_allclose(scores[1:], [scores[0]] * 2, 0, 1e-5)


def test_a_row_with_no_time_sees_the_newest_purchase(shop):
    row = pd.DataFrame([{"user": "u1", "item": "i1"}])
    with gmtctr.Predictor(shop, until=START + 900) as predictor:
        predictor.add_events(row.assign(time=START + 1000, event="view"))
        predictor.add_events(row.assign(time=START + 1010, event="Buy"))
        timed = [predictor.score(row.assign(time=START + at)) for at in (1010, 1010.000001)]
        assert timed[0] != predictor.score(row) == timed[1]


def test_an_unknown_word_is_counted_and_named_and_nothing_is_stored(shop):
    lines = random_events(10).assign(event=["view"] * 7 + ["wish"] * 3)
    message = r"row 8: .*does not know \(wish 3\). It knows view, buy, cart"
    with gmtctr.Predictor(shop) as predictor, pytest.raises(gmtctr.InputError, match=message):
        predictor.add_events(lines)
    assert not (shop / "journal").exists()


def test_a_positive_needs_its_time(tmp_path):
    run = train_on(VIEWS, tmp_path, "model=popularity", **TABLE)[0]
    with gmtctr.Predictor(run) as predictor, pytest.raises(gmtctr.InputError, match="'buy_time'"):
        predictor.add_events(VIEWS.drop(columns="buy_time"))
