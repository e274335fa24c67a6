import numpy as np
import pandas as pd
import pytest

from tests.logs import hidden_groups, planted, train_on


def test_gmt_ranks_for_users_that_it_never_trained_on(tmp_path):
    rows = hidden_groups()
    run, gmt = train_on(rows, tmp_path / "gmt", "model=gmt", "trainer.max_epochs=2")
    _, deepfm = train_on(rows, tmp_path / "deepfm", "model=deepfm", "trainer.max_epochs=2")

    trained_on = set(rows["user"][: gmt["rows"]["train"]].astype(str))
    assert trained_on.isdisjoint(pd.read_parquet(run / "predictions.parquet")["user"])
    assert 0.8 <= gmt["test"]["auc"] < 0.92
    assert deepfm["test"]["auc"] < 0.56


def two_kinds(users, visits, items):
    """Simulated rows. A user clicks 90% of the items of their own parity and 10% of the others."""
    random, rows = np.random.default_rng(0), users * visits
    user, item = np.repeat(np.arange(users), visits), items(random, rows)
    click = random.random(rows) < np.where((user + item) % 2 == 0, 0.9, 0.1)
    time = 1_700_000_000 + 10 * (user if visits == 1 else np.arange(rows))
    return pd.DataFrame({"user": user, "item": item, "time": time, "click": click.astype(int)})


@pytest.mark.parametrize("model", ["gmt", "lightgbm", "din"])
def test_only_a_history_tells_a_users_taste(tmp_path, model):
    """Each user has one row. The best possible AUC is 0.9."""
    rows = two_kinds(6000, 1, lambda random, rows: random.integers(60, size=rows))
    user = np.repeat(rows.user, 4)
    item = 2 * np.random.default_rng(1).integers(30, size=len(user)) + user % 2
    pd.DataFrame({"user": user, "item": item}).to_csv(tmp_path / "h.csv", index=False)
    _, metrics = train_on(rows, tmp_path, f"model={model}", history=tmp_path / "h.csv")
    assert 0.8 <= metrics["test"]["auc"] < 0.94


@pytest.mark.parametrize("model", ["gmt", "lightgbm"])
def test_only_a_path_of_two_steps_tells_an_items_kind(tmp_path, model):
    """Each item has one row and a maker of its own, whose country gives its kind."""
    rows = two_kinds(200, 30, lambda random, rows: random.permutation(rows))
    item = rows.item.astype(str)
    made = pd.DataFrame({"head": item, "relation": "made_by", "tail": "m" + item})
    country = "c" + (rows.item % 2).astype(str)
    placed = pd.DataFrame({"head": "m" + item, "relation": "in", "tail": country})
    pd.concat([made, placed]).to_csv(tmp_path / "kg.csv", index=False)
    _, metrics = train_on(rows, tmp_path, f"model={model}", triples=tmp_path / "kg.csv")
    assert 0.8 <= metrics["test"]["auc"] < 0.94


def test_a_relation_that_the_model_cannot_read_is_said_to_be_unused(tmp_path, caplog):
    (tmp_path / "kg.csv").write_text("head,tail\ni1,a\ni2,a\n")
    settings = "model=deepfm", "trainer.max_steps=1"
    train_on(planted(200), tmp_path, *settings, triples=tmp_path / "kg.csv")
    assert "deepfm does not read it: data.triples." in caplog.text
