import numpy as np
import pandas as pd
import pytest

from gmtctr.data.dataset import NOBODY, UNSCORED
from gmtctr.data.fields import UNKNOWN
from gmtctr.data.new_rows import impressions_of, read_new_rows
from gmtctr.errors import InputError
from tests.data.samples import appended, day, logged, ten_rows, write

ROWS = ten_rows(page=list("pppqqqpppp"), tags=["s|t", "t"] * 5, price=np.arange(10) / 2)
CONTEXT = ["page", "tags", "price"]


@pytest.fixture
def later(reader, tmp_path):
    def run(dataset, content, also=()):
        if isinstance(content, str):
            write(tmp_path / "later.csv", content)
            content = tmp_path / "later.csv"
        return read_new_rows(reader, content, dataset.settings, list(also))

    return run


def test_the_log_s_own_rows_are_encoded_as_stored(load, later):
    dataset = load(ROWS, context=CONTEXT)
    rows = impressions_of(later(dataset, ROWS[::-1].drop(columns="click")), dataset)
    for name in ("time", "user", "item"):
        np.testing.assert_array_equal(getattr(rows, name)[::-1], getattr(dataset.log, name))
    expected = dataset.log.context.take(np.arange(10)[::-1])
    np.testing.assert_equal(rows.context.named(""), expected.named(""))


def test_unseen_and_empty_values(load, later):
    dataset = load(ROWS, context=CONTEXT)
    text = "user,item,page,tags,price\nnew,w,other,t|u,1e9\n,,,,\n"
    rows = impressions_of(later(dataset, text), dataset)
    assert rows.user.tolist() == [NOBODY, NOBODY]
    assert logged(dataset, "item", rows) == ["w", ""]
    assert rows.context.categories.ravel().tolist() == [UNKNOWN, UNKNOWN]
    assert rows.context.lists[0].codes.tolist() == [1, UNKNOWN]
    assert rows.context.numbers.ravel().tolist() == [dataset.log.context.numbers.max(), 0]
    assert len(impressions_of(later(dataset, "user,item,time,page,tags,price\n"), dataset)) == 0


def test_a_row_with_no_time_follows_the_newest(load, later):
    def times(dataset, text):
        return impressions_of(later(dataset, text), dataset).time.tolist()

    text = "user,item,time\na,x,\na,x,2024-01-03\n"
    assert times(load(), "user,item\na,x\n") == [day(9) + 1]
    assert times(load(), "user,item,time\na,x,\n") == [day(9) + 1]
    assert times(load(), text) == [day(9) + 1, day(2)]
    assert times(load(time=None), text) == [10, 10]


def test_a_log_with_no_header_and_its_own_separator(load, later):
    text = ten_rows().to_csv(sep=" ", header=False, index=False)
    dataset = load(text, columns=["user", "item", "time", "click"], separator=" ")
    for form in ("b y 1704067200 1\n", "b y 1704067200\n", "item,user\ny,b\n"):
        assert logged(dataset, "item", impressions_of(later(dataset, form), dataset)) == ["y"]
    with pytest.raises(InputError, match=r"no header and 2 columns.*Add a header"):
        later(dataset, "b y\n")


def test_a_dataframe_of_any_dtypes(load, later):
    dataset = load(ten_rows(user=[7, 8] * 5))
    rows = pd.DataFrame(
        {
            "user": [7, None, 8],
            "item": pd.Categorical(["x", "y", None]),
            "time": pd.to_datetime(["2024-01-02", None, "2024-01-03"]),
            3: [1, "a", None],
        }
    )
    found = impressions_of(later(dataset, rows), dataset)
    assert logged(dataset, "user", found) == ["7", "", "8"]
    assert logged(dataset, "item", found) == ["x", "y", ""]
    assert found.time.tolist() == [day(1), day(9) + 1, day(2)]


def test_a_missing_context_column_is_refused(load, later):
    with pytest.raises(InputError, match=r"later\.csv has no column 'page'"):
        later(load(ROWS, context=CONTEXT), "user,item\na,x\n")


def test_later_labelled_rows_join_the_log(load, later):
    dataset = load(ten_rows(watched=np.arange(10)), outcomes="watched")
    text = "user,item,time,click\nnew,x,2024-01-13,1\nnew,y,2024-01-12,0\n"
    grown = appended(dataset, later(dataset, text, ["click"]))
    assert grown.log.label[10:].tolist() == [0, 1]
    assert grown.log.time[10:].tolist() == [day(11), day(12)]
    assert grown.log.part[10:].tolist() == [UNSCORED] * 2
    assert grown.log.outcomes.numbers[10:].ravel().tolist() == [0, 0]
    assert logged(grown, "user")[9:] == ["d", "new", "new"]
    assert grown.entities["user"].birth[-1] == day(11)
    assert grown.entities["user"].values.categories[-1] == [UNKNOWN]
    assert (len(dataset.log), len(dataset.entities["user"])) == (10, 5)


def test_two_spellings_of_a_category_are_pointed_out(load, reader, caplog):
    dataset = load(
        ten_rows(device=["tv", "TV."] * 5, size=["1200", "5"] * 5), context=["device", "size"]
    )
    assert "Column 'device': 'TV.' and 'tv' are read as different values." in dataset.notes
    rows = ten_rows(device="TV.", size="1,200")
    impressions_of(read_new_rows(reader, rows, dataset.settings, []), dataset)
    assert caplog.messages == ["Column 'size': '1,200' and '1200' are read as different values."]
