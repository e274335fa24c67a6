import numpy as np
import pandas as pd
import pytest

from gmtctr.inspection.leaks import strengths
from gmtctr.metrics import auc
from tests.data.samples import ten_rows
from tests.logs import planted


def warnings(dataset):
    return [note for note in dataset.notes if note.startswith("Warning")]


def test_columns_that_follow_the_click_are_caught_and_honest_ones_are_not(load):
    random, rows = np.random.default_rng(0), planted(3000)
    click, noise = rows.click.to_numpy(), random.random(len(rows))
    leaks = {
        "watched": rows.watched,
        "noisy": (3 * click + random.normal(size=len(rows))).round(3),
        "dwell": np.where(click, noise, np.nan),
        "landing": np.where(click, [f"page{k}" for k in range(len(rows))], ""),
        "bought": click * (noise < 0.2),
        "actions": np.where(click, "open|scroll", ""),
    }
    honest = {"request": [f"r{k}" for k in range(len(rows))], "top": noise < 0.3 + 0.3 * click}
    dataset = load(rows.assign(**leaks, **honest), context=[*leaks, *honest, "surface", "price"])
    assert {note.split("'")[1] for note in warnings(dataset)} == set(leaks)
    assert all("data.outcomes" in note for note in warnings(dataset))
    measured = {strength.field.name: strength.auc for strength in strengths(dataset)}
    assert measured["top"] == pytest.approx(auc(click[:2400], honest["top"][:2400]), abs=0.005)


def test_a_total_over_the_log_is_caught_and_a_name_for_the_item_is_not(load):
    rows = planted(3000)
    items = rows.groupby("item").click.mean().round().rename("hot").reset_index()
    dataset = load(rows, {"items.csv": items.assign(title="the " + items.item)}, items="items.csv")
    [warning] = warnings(dataset)
    assert "item column 'hot'" in warning
    assert "data.items.features" in warning
    assert any(n.startswith("Taken as known from the start: data.items.") for n in dataset.notes)


def test_newcomers_the_anonymous_and_duplicates_are_counted(load):
    rows = ten_rows(user=[*"abababa", "", "a", "d"])
    rows = pd.concat([rows, rows[:2]]).assign(
        part=["train"] * 8 + ["valid", "test"] + ["train"] * 2
    )
    assert [note.split(". ")[0] for note in load(rows, split={"column": "part"}).notes] == [
        "2 rows repeat an earlier row in every column",
        "Rows whose user is new since training: 0.0% valid, 100.0% test.",
        "Rows whose user is anonymous: 10.0% train, 0.0% valid, 0.0% test.",
        "Rows whose item is new since training: 0.0% valid, 100.0% test.",
        "Click rate: 50.0% train, 100.0% valid, 0.0% test.",
    ]


def test_drift_is_a_warning(load):
    rows = planted(3000)
    assert not warnings(load(rows))
    rows.loc[2850:, "click"] = 0  # clicks that had not arrived when the log was exported
    [warning] = warnings(load(rows))
    assert warning.startswith("Warning: drift in the click rate")


def test_real_kuairand(real_data, load):
    rows = pd.read_csv(next(real_data("kuairand").glob("log_standard*.csv")), nrows=30_000)
    named = {"user": "user_id", "item": "video_id", "time": "time_ms", "label": "is_click"}
    dataset = load(rows, **named, context=["tab", "duration_ms", "play_time_ms", "long_view"])
    caught = [strength.field.name for strength in strengths(dataset) if strength.suspicion]
    assert caught == ["long_view", "play_time_ms"]


@pytest.mark.parametrize("between", [["user", "item"], ["item", "user"]])
@pytest.mark.parametrize(("lag", "leaks"), [(None, True), (-1, True), (0, False)])
def test_a_relation_that_shows_rows_their_own_clicks_is_caught(load, between, lag, leaks):
    rows = planted(3000).assign(user=np.arange(3000) // 3)
    likes = rows[rows.click == 1].assign(at=lambda liked: liked.time + (lag or 0))
    relation = {"path": "likes.csv", "between": between, "time": None if lag is None else "at"}
    dataset = load(rows, {"likes.csv": likes}, relations={"likes": relation})
    assert any("relation 'likes'" in note for note in warnings(dataset)) == leaks
