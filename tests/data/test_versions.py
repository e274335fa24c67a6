from io import StringIO

import numpy as np
import pandas as pd
import pytest

from gmtctr.data.versions import Versions
from gmtctr.errors import InputError
from gmtctr.io.settings import FileSettings
from tests.data.samples import appended, day, edges, remarks, stored, ten_rows, vocabulary

# The log shows x on days 0, 1, 4 and 5, y on 2, 3 and 6, z on 7 and 8, and w on 9.
ITEMS = """item,since,shelf,valid_to
x,2024-01-05,sale,
x,2023-12-01,new,2024-01-05
y,2024-01-04,new,
y,2024-01-06,new,
z,2024-01-08,late,
w,2024-01-11,never,
"""
TABLE = {"path": "items.csv", "valid_from": "since"}


def shelves(dataset):
    items, log = dataset.entities["item"], dataset.log
    names = ["?", *vocabulary(items.encoders, "shelf")]
    return [names[code] for code in items.values.categories[items.rows_at(log.item, log.time), 1]]


def test_a_version_with_only_a_day_is_known_when_that_day_ends(load):
    dataset = load(files={"items.csv": ITEMS}, items=TABLE)
    assert dataset.relations[0].since.tolist() == [day(k + 1) - 1 for k in (10, -31, 4, 3, 7)]
    exact = load(files={"items.csv": ITEMS.replace("01-11", "01-11 06:00")}, items=TABLE)
    assert exact.relations[0].since[1] == day(-31)


def test_a_row_reads_the_latest_version_strictly_before_it(load):
    dataset = load(files={"items.csv": ITEMS}, items=TABLE, known=["since"])
    # No training row reads `late`, so it has no embedding.
    assert shelves(dataset) == ["new", "new", "", "", "new", "sale", "new", "", "?", ""]
    assert vocabulary(dataset.entities["item"].encoders, "item") == ["x", "y", "z"]
    assert edges(dataset, "item.shelf")[1:3] == [("x", "new"), ("x", "sale")]
    assert dataset.relations[0].since.tolist() == [day(k) for k in (10, -31, 4, 3, 7)]
    assert remarks(dataset) == [
        "left out valid_to, as written by later versions.",
        "left out 1 rows that repeat an earlier row.",
    ]
    assert any("item, so no features: 37.5% train" in note for note in dataset.notes)


def test_versions_against_a_loop():
    random = np.random.default_rng(0)
    node, time = np.unique(random.integers(9, size=(30, 2)), axis=0).T
    nodes, times = np.mgrid[:11, -1:11].reshape(2, -1)
    expected = [
        max(100 + np.flatnonzero((node == n) & (time < t)), default=n)
        for n, t in zip(nodes, times, strict=True)
    ]
    assert Versions(node, time).rows_at(nodes, times, 100).tolist() == expected


def test_a_folder_of_daily_snapshots(prepared):
    parts = {
        f"days/since={since}/part.csv": rows[["item", "shelf"]]
        for since, rows in pd.read_csv(StringIO(ITEMS)).groupby("since")
    }
    whole = prepared(files={"items.csv": ITEMS}, items=TABLE)
    assert stored(prepared(files=parts, items=TABLE | {"path": "days"})) == stored(whole)


def test_newcomers_leave_the_versions_in_place(load, reader):
    dataset = load(files={"items.csv": ITEMS}, items=TABLE)
    later = ten_rows(item=["newcomer", "x"] * 5, time="2024-02-01")[:2]
    grown = appended(dataset, reader.read([later], FileSettings(path=""), []))
    assert shelves(grown) == [*shelves(dataset), "", "sale"]


@pytest.mark.parametrize(
    ("extra", "settings", "message"),
    [
        ("y,2024-01-04,old,\n", {}, "line 8: ID 'y' has another 'shelf' than at .*line 4"),
        ("y,,old,\n", {}, "line 8: column 'since' has an empty value"),
        ("", {"time": None}, "valid_from needs data.time"),
        ("", {"items": TABLE | {"created": "since"}}, "not both"),
    ],
)
def test_bad_versions(load, extra, settings, message):
    with pytest.raises(InputError, match=message):
        load(files={"items.csv": ITEMS + extra}, **{"items": TABLE, **settings})
