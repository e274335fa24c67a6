import numpy as np
import pandas as pd
import pytest

from gmtctr.config.compose import compose_job
from gmtctr.data.dataset import Dataset
from gmtctr.experiments.prepare import prepare
from tests.data.samples import ten_rows
from tests.logs import planted


def warnings(dataset):
    return [note for note in dataset.notes if note.startswith("Warning")]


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
        "Rate of 'click': 50.0% train, 100.0% valid, 0.0% test.",
    ]


def test_drift_is_a_warning(load):
    rows = planted(3000)
    assert not warnings(load(rows))
    rows.loc[2850:, "click"] = 0  # clicks that had not arrived when the log was exported
    [warning] = warnings(load(rows))
    assert warning.startswith("Warning: drift in the rate of 'click'")


@pytest.mark.parametrize("label", [0, 1])
def test_test_rows_of_one_class_are_drift(load, label):
    rows = planted(1000)
    rows.loc[900:, "click"] = label
    assert warnings(load(rows))[0].startswith("Warning: drift in the rate of 'click'")


def test_no_click_among_a_few_rows_is_no_drift(load):
    assert not warnings(load(planted(1000).assign(click=np.arange(1000) % 100 == 0)[:890]))


def test_the_default_simulated_log_has_no_warning():
    assert not warnings(Dataset.load(prepare(compose_job({}).data)))


def test_drift_of_a_further_target_is_a_warning(load):
    rows = planted(3000).assign(like=lambda rows: rows.index % 3 // 2 * (rows.index < 2700))
    [drift] = warnings(load(rows, targets=["like"]))
    assert drift.startswith("Warning: drift in the rate of 'like': 33.3% train")
