import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from gmtctr.data.dataset import TEST_ROWS, UNSCORED, Dataset
from gmtctr.data.new_rows import impressions_of, labelled_rows
from gmtctr.errors import InputError
from gmtctr.io import chunks
from tests.data.samples import START, appended, day, stored, ten_rows

PAGES = ["p", "q", "p", "q", "", "r", "", "r", "s", "007"]  # on the users ababababcd


def groups(page):
    """Each row's page, named by its first row."""
    return [list(page).index(number) for number in page]


def many_pages(count=40):
    page = np.repeat(np.arange(count), 3)
    item = np.random.default_rng(0).integers(30, size=len(page))
    rows = {"page": page, "user": page % 7, "item": item, "time": START + np.arange(len(page))}
    return pd.DataFrame(rows | {"click": np.arange(len(page)) % 2})


def test_rows_take_the_earliest_time_of_their_page(load):
    log = load(ten_rows(page=PAGES), page="page").log
    assert groups(log.page) == [0, 1, 0, 1, 4, 5, 6, 5, 8, 9]
    assert log.as_of.tolist() == [day(n) for n in (0, 1, 0, 1, 4, 5, 6, 5, 8, 9)]
    assert log.time.tolist() == [day(n) for n in range(10)]


def test_a_page_is_in_the_part_of_its_earliest_time(load):
    split = {"dates": ["2024-01-07", "2024-01-09"]}
    dataset = load(ten_rows(page=PAGES), page="page", split=split)
    assert dataset.log.part.tolist() == [0] * 6 + [1, 0, 2, 2]
    assert dataset.cutoff == day(6)
    assert not any("no later than" in note for note in dataset.notes)


@pytest.mark.parametrize("settings", [{}, {"time": None}, {"label": None}], ids=str)
def test_no_split_divides_a_page(load, settings):
    log = load(many_pages(41), page="page", **settings).log
    rows = pd.DataFrame({"page": log.page, "part": log.part, "user": log.user, "at": log.as_of})
    assert rows.page.nunique() == 41
    assert (rows[rows.part != UNSCORED].groupby("page").nunique() == 1).all(axis=None)
    assert set(log.part) >= {0, 1, 2}


def test_pages_do_not_depend_on_chunks_or_the_order_of_the_file(prepared, monkeypatch):
    whole = stored(prepared(many_pages(), page="page"))
    monkeypatch.setattr(chunks, "CHUNK", 16)
    assert stored(prepared(many_pages()[::-1], page="page")) == whole


@pytest.mark.parametrize(
    "given", [[0, 1, 2], [1, 2, 3], [10, 250, 9000]], ids=["from 0", "from 1", "sparse"]
)
def test_positions_become_slots_and_an_outcome(load, given):
    dataset = load(ten_rows(slot=[*given * 3, None]), position="slot")
    assert dataset.log.position.tolist() == [0, 1, 2] * 3 + [-1]
    assert [(f.name, f.kind) for f in dataset.outcomes.fields] == [("slot", "numeric")]


def test_late_slots_count_as_the_last(load):
    log = load(many_pages(100).assign(slot=np.arange(300)), position="slot").log
    assert log.position.tolist() == np.minimum(np.arange(300), 127).tolist()


def test_test_rows_have_their_page_and_weight(prepared):
    rows = ten_rows(request=PAGES, w=np.arange(10) / 2, page=5)
    folder = prepared(rows, page="request", weight="w", keep=["page"])
    [row] = pq.read_table(folder / TEST_ROWS).to_pylist()
    assert (row["page"], row["weight"], row["page_kept"]) == ("007", 4.5, 5)
    assert Dataset.load(folder).log.weight.tolist() == rows.w.tolist()


def test_new_rows_may_have_pages_positions_and_weights_or_not(load, read):
    rows = ten_rows(page=PAGES, slot=[1, 2] * 5, w=2)
    dataset = load(rows, page="page", position="slot", weight="w")
    later = rows[:3].assign(time=rows.time[:3] + 864_000)
    new = labelled_rows(read(later), dataset)
    assert (groups(new.page), new.as_of.tolist()) == ([0, 1, 0], [day(10), day(11), day(10)])
    assert (new.position.tolist(), new.weight.tolist()) == ([0, 1, 0], [2, 2, 2])

    bare = read(later.drop(columns=["page", "slot", "w"]))
    assert impressions_of(bare, dataset).page is None
    log = appended(dataset, bare).log
    assert groups(log.page)[10:] == [10, 11, 12]
    assert log.as_of[10:].tolist() == [day(10), day(11), day(12)]
    assert (log.position[10:].tolist(), log.weight[10:].tolist()) == ([-1] * 3, [1] * 3)
    with pytest.raises(InputError, match="more than one user"):
        impressions_of(read(later.assign(page="p", user=["new", "newer", "new"])), dataset)


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        (
            {"x": list("ppqrstuvwz")},
            {"page": "x"},
            "line 2: .* 'p' .2 such rows.*more than one user",
        ),
        (
            {"x": PAGES, "part": ["train"] * 7 + ["valid"] * 2 + ["test"]},
            {"page": "x", "split": {"column": "part"}},
            "line 7: .* 'r' .*two parts",
        ),
        ({"x": [1] * 9 + [-1]}, {"weight": "x"}, "line 11: .*a number from 0 up"),
        ({"x": [1] * 9 + [None]}, {"weight": "x"}, "line 11: .*an empty value"),
        ({"x": [1] * 9 + [0]}, {"weight": "x"}, "0 in every test row"),
        ({"x": [1] * 9 + [-1]}, {"position": "x"}, "line 11: .*cannot be negative"),
        ({"x": 1}, {"position": "x", "context": ["X"]}, "Take it out of data.context"),
    ],
)
def test_bad_input(load, columns, settings, message):
    with pytest.raises(InputError, match=message):
        load(ten_rows(**columns), **settings)


def test_a_page_has_a_largest_size(load):
    rows = many_pages(1500).assign(user="a", click=np.random.default_rng(1).integers(2, size=4500))
    rows.loc[:999, "page"] = -1
    assert np.bincount(load(rows, page="page").log.page).max() == 1000
    rows.loc[1000, "page"] = -1
    with pytest.raises(InputError, match="more than 1,000 rows"):
        load(rows, page="page")
