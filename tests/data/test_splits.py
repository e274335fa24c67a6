import numpy as np
import pytest

from gmtctr.errors import InputError
from tests.data.samples import START, logged, ten_rows

PARTS = [0] * 5 + [1] * 2 + [2] * 3


@pytest.mark.parametrize(
    "split",
    [{"fractions": [0.5, 0.2, 0.3]}, {"dates": ["2024-01-06", "2024-01-08"]}, {"column": "part"}],
    ids=str,
)
def test_methods(load, split):
    rows = ten_rows(part=["train"] * 5 + ["Validation", "dev"] + ["TEST"] * 3)
    assert load(rows, split=split).log.part.tolist() == PARTS


def test_rows_after_the_end_are_history_and_do_not_sway_a_columns_kind(load):
    rows, dates = ten_rows(size=[1, 2] * 4 + [2.5, 3]), ["2024-01-06", "2024-01-08"]
    ended = load(rows, context=["size"], split={"dates": dates, "end": "2024-01-09"})
    assert ended.log.part.tolist() == [*PARTS[:8], -1, -1]
    assert ended.log.is_edge.all()
    assert ended.context.fields[0].kind == "categorical"
    assert load(rows, context=["size"], split={"dates": dates}).context.fields[0].kind == "numeric"
    with pytest.raises(InputError, match="must end after it starts"):
        load(split={"dates": dates, "end": dates[1]})
    with pytest.raises(InputError, match=r"needs data\.split\.dates"):
        load(split={"end": dates[1]})


def test_three_files(load):
    rows, split = ten_rows(), {"valid": "valid.csv", "test": "test"}
    files = {"valid.csv": rows[5:7], "test/a.csv": rows[7:8], "test/b.csv": rows[8:]}
    assert load(rows[:5], files, split=split).log.part.tolist() == PARTS


def test_rows_that_share_a_time_go_to_the_later_part(load):
    rows = ten_rows(time=START + np.array([0, 1, 2, 3, 4, 5, 6, 6, 6, 7]))
    assert load(rows).log.part.tolist() == [0] * 6 + [1] * 3 + [2]


@pytest.mark.parametrize("settings", [{"time": None}, {"split": {"random": True}}], ids=str)
def test_untimed_rows_get_a_seeded_order(load, settings):
    rows = ten_rows(user=list("abcdefghij"))
    dataset = load(rows, **settings)
    assert dataset.log.time.tolist() == [*range(8), 10, 10]
    assert np.bincount(dataset.log.part).tolist() == [8, 1, 1]
    assert dataset.log.is_edge.tolist() == [True] * 8 + [False] * 2
    order = np.argsort(np.random.default_rng(0).permutation(10))
    assert logged(dataset, "user")[:8] == list(rows.user[order[:8]])
    assert logged(load(rows, seed=1, **settings), "user") != logged(dataset, "user")


def test_a_split_against_time_is_kept_if_a_column_names_it_or_it_is_known(load):
    rows = ten_rows(part=["test", "valid"] + ["train"] * 8)
    assert "2 held-out rows are no later" in load(rows, split={"column": "part"}).notes[0]
    files, split = {"t.csv": rows[:1], "v.csv": rows[1:2]}, {"valid": "v.csv", "test": "t.csv"}
    with pytest.raises(InputError, match=r"add split to data\.known"):
        load(rows[2:], files, split=split)
    assert load(rows[2:], files, split=split, known=["split"]).log.part[:3].tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"column": "item"}, "line 2: column 'item' has 'x'.*train, valid or test"),
        ({"dates": ["2024-01-08", "2024-01-06"]}, "validation must start before"),
        ({"dates": ["2024-01-08", "2025-01-01"]}, "leaves no test rows"),
        ({"dates": ["soon", "later"]}, "data.split.dates: cannot read 'soon'"),
        ({"valid": "log.csv", "test": "log.csv"}, r"log\.csv is in two of"),
    ],
)
def test_bad_splits(load, split, message):
    with pytest.raises(InputError, match=message):
        load(split=split)
