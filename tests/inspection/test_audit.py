import shlex

import numpy as np
import pandas as pd
import pytest

from gmtctr.config.compose import compose_job
from gmtctr.config.overrides import parse_overrides
from gmtctr.data.dataset import UNSCORED, Dataset
from gmtctr.experiments.prepare import prepare
from gmtctr.inspection.leaks import strengths
from gmtctr.metrics import auc
from tests.data.samples import START, ten_rows
from tests.logs import hidden_groups, planted, random_labels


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


@pytest.mark.parametrize(
    ("prefix", "last", "shown", "expected"),
    [
        ("i", "Grand Total:", False, True),
        ("i", "合计", False, True),
        ("", "Yhteensä", False, True),
        ("i", "Total", True, False),
        ("i", "totally_new", False, False),
    ],
)
def test_a_row_of_totals_in_a_table(load, prefix, last, shown, expected):
    rows = planted(200).assign(item=lambda rows: prefix + rows.item.str[1:])
    rows.loc[0, "item"] = last if shown else rows.item[0]
    items = pd.DataFrame({"item": [*(f"{prefix}{k}" for k in range(30)), last], "shelf": "a"})
    found = warnings(load(rows, files={"i.csv": items}, items="i.csv"))
    assert any(f"data.items has the ID '{last}'" in note for note in found) == expected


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


@pytest.mark.parametrize("label", [0, 1])
def test_test_rows_of_one_class_are_drift(load, label):
    rows = planted(1000)
    rows.loc[900:, "click"] = label
    assert warnings(load(rows))[0].startswith("Warning: drift in the click rate")


def test_no_click_among_a_few_rows_is_no_drift(load):
    assert not warnings(load(planted(1000).assign(click=np.arange(1000) % 100 == 0)[:890]))


@pytest.mark.parametrize(("role", "name"), [("user", "NA"), ("item", "not, set")])
def test_an_id_with_most_rows_is_a_warning_whose_remedy_works(load, role, name):
    rows = planted(600)
    rows.loc[rows.price > 0.5, role] = name
    [warning] = warnings(load(rows, anonymous=["guest"]))
    assert f"the {role} '{name}' has {(rows.price > 0.5).mean():.0%} of the rows" in warning
    remedy = parse_overrides(shlex.split(warning.split(", add ")[1][:-1]), multirun=False)
    assert remedy == {"data.anonymous": [["guest", name]]}
    assert not warnings(load(rows, anonymous=remedy["data.anonymous"][0]))


def bursts(visits=600):
    """A coin decides each purchase, an hour after a burst of three views."""
    random = np.random.default_rng(0)
    visit, start = np.arange(visits).repeat(3), START + 4000 * np.arange(visits)
    buy = (random.random(visits) < 0.3)[visit]
    rows = {"user": visit % 97, "item": visit % 89, "time": start[visit] + [0, 20, 40] * visits}
    at = pd.arrays.IntegerArray(start[visit] + 3600, ~buy)
    return pd.DataFrame(rows | {"click": buy.astype(int), "at": at})


def test_a_label_that_gives_the_next_away_is_a_warning_whose_remedy_works(load):
    [warning] = warnings(load(bursts()))
    assert "1 in 100% of rows after a 1, and in 0.0% after a 0" in warning
    assert "data.label_time=COLUMN" in warning
    dataset = load(bursts(), label_time="at", window="1d")
    assert (dataset.log.part == UNSCORED).any()
    assert not warnings(dataset)


def test_bursts_are_found_among_repeats_that_tell_nothing(load):
    rows = bursts(400)
    later = [rows[::3].assign(time=rows.time + 7200 * k, click=0) for k in (1, 2, 3, 4)]
    for k, part in enumerate(later):
        part["click"] = np.random.default_rng(k + 1).random(len(part)) < 0.3
    [warning] = warnings(load(pd.concat([rows, *later]).astype({"click": int})))
    assert "again within 1h" in warning


@pytest.mark.parametrize("log", [hidden_groups(100), random_labels(3000, page=3), planted(3000)])
def test_repeats_that_follow_a_taste_or_chance_are_no_warning(load, log):
    assert not warnings(load(log))


def test_the_default_simulated_log_has_no_warning():
    assert not warnings(Dataset.load(prepare(compose_job({}).data)))


def test_further_targets_are_audited(load):
    rows = bursts().rename(columns={"click": "buy"})
    rows["click"] = np.random.default_rng(1).integers(2, size=len(rows))
    rows["paid"], rows["like"] = rows.buy * 5, rows.index % 3 // 2 * (rows.index < 1620)
    dataset = load(rows, targets=["buy", "like"], outcomes=["buy"], context=["paid"])
    drift, echo, leak = warnings(dataset)
    assert drift.startswith("Warning: drift in the rate of 'like': 33.3% train")
    assert "earlier 'buy'" in echo
    assert "'paid' alone predicts the target 'buy' with AUC 1.00" in leak
    dataset = load(rows, targets=[{"name": "buy", "label_time": "at", "window": "1d"}])
    assert not warnings(dataset)
