"""Ordinary use that must lose no event: retries, backups, pruning, and stores that fail."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr import Added, InputError, Predictor
from tests.live.loop import (
    DAYS,
    FIRST,
    LOG,
    as_shown,
    command,
    copy_store,
    listed,
    live_rows,
    promote,
    retrain,
    train,
    trained_rows,
)

MONDAY, TUESDAY, WEDNESDAY = DAYS[:3]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_click_that_overtakes_its_impression_stays():
    train()
    click = MONDAY[:1].assign(click=1, watched=30)
    counts = [gmtctr.update("current", rows) for rows in (click, as_shown(click), click)]
    assert counts == [Added(added=1), Added(repeated=1), Added(repeated=1)]
    assert live_rows() == listed(pd.concat([FIRST, click]))


def test_the_impression_of_a_trained_or_pruned_click_erases_nothing():
    train()
    gmtctr.update("current", MONDAY)
    promote("monday")
    assert command("events prune run=current") == 0
    assert gmtctr.update("current", as_shown(LOG[:1400])) == Added(repeated=1400)
    assert live_rows() == listed(LOG[:1400])
    gmtctr.update("current", TUESDAY)
    promote("tuesday")
    assert trained_rows("tuesday") == listed(LOG[:1800])


def test_a_correction_outlasts_a_retry_a_retraining_and_a_prune():
    train()
    gmtctr.update("current", MONDAY)
    bots = LOG[992:1008].query("click == 1")
    assert gmtctr.update("current", as_shown(bots), correct=True) == Added(replaced=len(bots))
    expected = LOG[:1800].copy()
    expected.loc[bots.index, "click"] = 0
    promote("monday")
    assert command("events prune run=monday") == 0
    gmtctr.update("current", pd.concat([MONDAY, TUESDAY]))
    promote("tuesday")
    assert trained_rows("tuesday") == listed(expected)


def test_a_correction_of_a_row_that_only_the_run_holds_outlasts_a_retraining():
    train()
    gmtctr.update("current", MONDAY)
    promote("monday")
    assert command("events prune run=monday") == 0
    bots = LOG[992:1008].query("click == 1")  # some of the files, and some pruned
    gmtctr.update("current", as_shown(bots), correct=True)
    gmtctr.update("current", TUESDAY)
    promote("tuesday")
    assert gmtctr.update("current", bots) == Added(repeated=len(bots))
    assert live_rows() == listed(pd.concat([LOG[:1800].drop(bots.index), as_shown(bots)]))
    assert gmtctr.update("current", bots, correct=True) == Added(replaced=len(bots))


def test_a_row_of_the_files_with_a_very_long_id_counts_once():
    rows = LOG[:1010].assign(event_id=lambda own: 600 * "x" + own["event_id"])
    train(rows[:1000])
    assert gmtctr.update("current", rows[990:]) == Added(added=10, repeated=10)


def test_ids_may_start_again_after_a_prune():
    train()
    gmtctr.update("current", MONDAY)
    promote("monday")
    command("events prune run=current")
    again = TUESDAY.assign(event_id=[*MONDAY["event_id"]])
    rows = pd.concat([LOG[:1400], again]).drop_duplicates(["event_id", "user", "item"])
    assert gmtctr.update("current", rows[1400:]) == Added(added=len(rows) - 1400)
    promote("tuesday")
    assert trained_rows("tuesday") == listed(rows)


def test_a_restored_backup_undoes_nothing_that_the_run_holds(new_store):
    train()
    gmtctr.update("current", as_shown(MONDAY), events=(store := new_store()))
    backup = copy_store(store, new_store())
    gmtctr.update("current", MONDAY, events=store)
    MONDAY[:50].to_csv("wrong.csv", index=False)
    command(f"events withdraw events={store} input=wrong.csv")
    promote("monday", events=store)
    store = new_store()
    assert command(f"events import events={store} run=current source={backup}") == 0
    gmtctr.update("current", TUESDAY, events=store)
    expected = listed(LOG[:1800].drop(MONDAY.index[:50]))
    assert live_rows(events=store) == expected
    promote("tuesday", events=store)
    assert trained_rows("tuesday") == expected


def test_after_a_failover_to_a_standby_that_lags_no_new_event_is_skipped(new_store, caplog):
    train(FIRST, "model=lightgbm", "model.trees=5")
    store, asked = new_store(), FIRST[:50].drop(columns=["time", "click"])
    with Predictor("current", events=store) as server:
        server.add_events(MONDAY[:10])
        standby = copy_store(store, new_store())
        server.add_events(MONDAY[10:200])
        before = server.score(asked)
        copy_store(standby, store)
        gmtctr.update("current", TUESDAY, events=store)
        expected = gmtctr.predict("current", asked, events=store)["score"]
        np.testing.assert_allclose(server.score(asked), expected, 0, 1e-6)
    assert np.abs(before - expected).max() > 1e-4
    assert "has lost changes" in caplog.text


def test_a_retrained_run_goes_on_with_its_parents_own_store():
    train()
    with Predictor("current") as server:
        server.add_events(MONDAY)
        promote("monday")
        server.add_events(TUESDAY)  # before the reload
    shutil.rmtree("first")
    assert live_rows() == listed(LOG[:1800])
    promote("tuesday")
    assert trained_rows("tuesday") == listed(LOG[:1800])


def test_a_retrained_run_finds_the_store_that_it_came_from(store):
    train()
    gmtctr.update("current", MONDAY, events=store)
    promote("monday", events=store)
    gmtctr.update("current", TUESDAY, events=store)
    promote("tuesday")
    assert trained_rows("tuesday") == listed(LOG[:1800])


def test_a_run_that_has_begun_a_journal_in_place_of_its_store_is_retrained_on_both():
    train()
    gmtctr.update("current", MONDAY[:200], events="events.db")
    gmtctr.update("current", MONDAY[250:], events="events.db")
    promote("monday", events="events.db")
    Path("monday/store.json").unlink()  # as in a run of an earlier release
    gmtctr.update("current", MONDAY[200:250], events="events.db")
    gmtctr.update("current", TUESDAY)
    with pytest.raises(InputError, match="gmtctr events import events=STORE"):
        promote("tuesday")
    assert command("events import events=events.db run=monday") == 0
    promote("tuesday", events="events.db")
    assert trained_rows("tuesday") == listed(LOG[:1800])


def test_a_run_keeps_the_data_frame_that_it_was_trained_on(tmp_path, monkeypatch):
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "cache"))
    data = {"path": FIRST, "user": "user", "item": "item", "time": "time", "label": "click"}
    gmtctr.train("model=popularity", data=data, out="first")
    for parent, child, day in [("first", "monday", MONDAY), ("monday", "tuesday", TUESDAY)]:
        shutil.rmtree("cache")
        gmtctr.update(parent, day)
        gmtctr.retrain(run=parent, out=child)
    assert trained_rows("tuesday") == listed(LOG[:1800])


def test_pruning_is_refused_for_a_run_that_did_not_take_over(capsys):
    train()
    gmtctr.update("current", MONDAY)
    assert retrain("bad", "model=lr", "trainer.learning_rate=1e-9") == "worse"
    assert command("events prune run=bad") == 1
    assert "was not accepted" in capsys.readouterr().err
    promote("good")
    Path("current").unlink()
    Path("current").symlink_to("first")
    assert command("events prune run=good") == 1
    assert "is in use, and needs events" in capsys.readouterr().err
    assert live_rows() == listed(LOG[:1400])


def test_pruning_keeps_the_rows_that_the_run_left_out():
    train()
    gmtctr.update("current", MONDAY)
    gmtctr.update("current", TUESDAY[:3].assign(time=4_000_000_000), skew="36500d")
    promote("monday")
    assert command("events prune run=current") == 0
    assert command("events export run=current output=left.csv") == 0
    assert list(pd.read_csv("left.csv")["event_id"]) == list(TUESDAY["event_id"][:3])


def test_a_row_dated_in_the_future_does_not_stop_retraining():
    train(pd.concat([FIRST, FIRST[:1].assign(time=4_070_908_800, event_id="2099")]))
    gmtctr.update("current", MONDAY)
    promote("monday")
    assert trained_rows() == listed(LOG[:1400])


@pytest.mark.parametrize("values", [range(19, 25), ["1.5"], ["a|b"]], ids=str)
def test_a_category_stays_one_whatever_values_it_gains(values):
    train(FIRST.assign(surface=1 + FIRST.index % 18), "model=lr", "trainer.max_steps=2")
    gmtctr.update("current", MONDAY.assign(surface=np.resize(values, len(MONDAY))))
    gmtctr.retrain(run="current", out="monday")
    with closing(Predictor("monday")) as predictor:
        (field,) = predictor._scorer.dataset.context.fields
        assert field.kind == "categorical"
        assert predictor.add_events(TUESDAY).added == 400


def test_a_night_on_which_most_clicks_were_lost_is_held_back():
    train()
    lost = np.random.default_rng(0).random(len(MONDAY)) < 0.7
    gmtctr.update("current", MONDAY.assign(click=MONDAY["click"].mask(lost, 0)))
    gmtctr.update("current", TUESDAY.assign(click=TUESDAY["click"].mask(lost, 0)))
    gmtctr.update("current", WEDNESDAY.assign(click=WEDNESDAY["click"].mask(lost, 0)))
    result = gmtctr.retrain(run="current", out="monday", promote="current")
    assert result.outcome == "worse"
    assert "Check that no events were lost" in result.summary
    assert retrain("again", max_change=10) == "promoted"
    with pytest.raises(InputError, match="max_change must be"):
        retrain("never", max_change=float("nan"))


def test_a_run_that_ranks_well_with_poor_probabilities_is_held_back():
    train(FIRST, "model=lightgbm")
    gmtctr.update("current", pd.concat(DAYS))
    weak = "model.trees=1", "head.calibrate=false"
    result = gmtctr.retrain(*weak, run="current", out="weak", promote="current")
    assert result.outcome == "worse"
    assert "log loss differs" in result.summary
    assert retrain("ordinary") == "promoted"


def test_a_click_after_its_window_is_kept_for_a_run_with_a_longer_one():
    log = LOG[:1400].assign(clicked=(LOG["time"] + 30).where(LOG["click"] == 1))
    log.loc[1000:1100, "clicked"] += 600
    train(log[:1000], label_time="clicked", window="5m")
    gmtctr.update("current", as_shown(log[1000:]).assign(clicked=None))
    clicks = log[1000:].query("click == 1")
    assert gmtctr.update("current", clicks) == Added(replaced=len(clicks))
    assert gmtctr.update("current", as_shown(clicks).assign(clicked=None)).replaced == 0
    gmtctr.retrain("data.window=15m", run="current", out="longer")
    assert trained_rows("longer")[1000:1100] == listed(log[1000:1100])


def test_a_withdrawn_purchase_leaves_the_view_that_has_its_id():
    views = LOG[:1600].assign(kind="view")
    buys = views.query("click == 1").assign(kind="buy", time=lambda rows: rows["time"] + 5)
    lines = pd.concat([views, buys]).sort_index().drop(columns=["click", "watched"])
    raw = {"event": "kind", "impression": "view", "positive": "buy", "window": "10s"}
    train(lines.loc[:1099], label=None, outcomes=[], **raw)
    gmtctr.update("current", lines.loc[1000:])
    (wrong := buys.loc[1080:1120]).to_csv("wrong.csv", index=False)
    assert command("events withdraw run=current input=wrong.csv") == 0
    assert gmtctr.update("current", lines.loc[wrong.index]).dropped == len(wrong)
    promote("next")
    expected = LOG[:1600].assign(click=LOG["click"].mask(LOG.index.isin(wrong.index), 0))
    assert live_rows("first")[1000:1500] == listed(expected[1000:1500])
    assert trained_rows("next")[1000:1300] == listed(expected[1000:1300])


def test_a_call_with_no_ids_is_a_retry_in_any_spelling_and_never_a_correction():
    train()
    rows = MONDAY[:20].drop(columns="event_id")
    gmtctr.update("current", rows)
    spelt = rows.assign(time=pd.to_datetime(rows["time"], unit="s"), click=rows["click"] == 1)
    spelt.iloc[:, ::-1].rename(columns=str.upper).to_csv("again.csv", index=False)
    assert gmtctr.update("current", "again.csv") == Added(repeated=20)
    with pytest.raises(InputError, match="a correction needs the 'event_id'"):
        gmtctr.update("current", as_shown(rows), correct=True)
