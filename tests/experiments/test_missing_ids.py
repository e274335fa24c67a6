"""Logs that lack the user's column, the item's, or both."""

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.config.compose import compose_job
from gmtctr.experiments.job import open_loader
from tests.logs import COLUMNS, planted, planted_items, train_on

TREES = ("model=lightgbm", "model.trees=30")


@pytest.mark.parametrize(("absent", "kept"), [("user", "item"), ("item", "user")])
def test_the_counters_are_those_of_the_side_that_is_there(tmp_path, absent, kept):
    (rows := planted(300)).to_csv(tmp_path / "log.csv", index=False)
    data = {"path": str(tmp_path / "log.csv"), **COLUMNS, "time": "time", absent: None}
    loader = open_loader(
        compose_job({"model": "lightgbm"} | {f"data.{k}": v for k, v in data.items()})
    )[0]
    names = [field.name for field in loader.inputs.fields if field.kind == "numeric"]
    assert {name.partition(".")[0] for name in names} == {kept}
    numbers = loader.scoring(loader.dataset.log, np.arange(300)).fields.numbers.numpy()
    earlier = rows.groupby(kept).cumcount()
    count = pd.Series(numbers[:, names.index(f"{kept}.count")])
    assert count.rank().equals(earlier.rank())


def test_trees_learn_from_the_items_history_and_follow_new_events(tmp_path):
    rows = planted().drop(columns="user")
    planted_items().drop(columns="length").to_csv(tmp_path / "items.csv", index=False)
    data = {"user": None, "context": ["surface"], "items": tmp_path / "items.csv"}
    run, metrics = train_on(rows, tmp_path, *TREES, **data)
    assert metrics["test"]["auc"] > 0.8
    stored = pd.read_parquet(run / "predictions.parquet")["score"]
    fresh = pd.DataFrame({"item": ["loved", "ignored"], "surface": "app"})
    events = pd.concat([fresh.assign(click=[1, 0])] * 40)
    events["time"] = rows["time"].max() + 30 * np.arange(1, 81)
    with gmtctr.Predictor(run) as predictor:
        np.testing.assert_allclose(predictor.score(rows[-len(stored) :]), stored, atol=1e-6)
        assert len(set(predictor.score(fresh))) == 1
        predictor.add_events(events)
        loved, ignored = predictor.score(fresh)
    assert loved > ignored + 0.2
    gmtctr.report(runs=run, out=tmp_path / "report")


def test_with_neither_column_trees_read_the_fields_and_gmt_offers_them(tmp_path):
    data = {"user": None, "item": None, "context": ["item", "surface"]}
    with pytest.raises(gmtctr.InputError, match="choose model=lightgbm or model=deepfm"):
        train_on(planted(), tmp_path, **data)
    run, metrics = train_on(planted(), tmp_path, *TREES, "model.category_smoothing=1", **data)
    assert (metrics["test"]["auc"] > 0.8, metrics["reads_history"]) == (True, False)
    with gmtctr.Predictor(run) as predictor:
        assert predictor.score(planted(3)).shape == (3,)
