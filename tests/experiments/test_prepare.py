from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gmtctr import storage
from gmtctr.data.dataset import NOBODY, TEST_ROWS
from gmtctr.data.fields import NUMERIC_BOUND, PADDING, UNKNOWN
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError
from tests.data.samples import DAY, START, day, logged, remarks, stored, ten_rows, vocabulary


def test_rows_are_put_in_order_of_time(load):
    dataset = load(ten_rows()[::-1])
    assert logged(dataset, "user") == list("ababababcd")
    assert logged(dataset, "item") == list("xxyyxxyzzw")
    assert dataset.log.time.tolist() == [day(n) for n in range(10)]
    assert dataset.log.label.tolist() == [1, 0] * 5
    assert dataset.log.part.tolist() == [0] * 8 + [1, 2]
    assert dataset.log.is_edge.all()
    assert (dataset.cutoff, remarks(dataset)) == (day(8), [])


def test_ids_are_text(load):
    users = ["007", "7", "NA", "null", "1234567890123456789", "1234567890123456788", *"abcd"]
    assert logged(load(ten_rows(user=users)), "user") == users


def test_parquet_gives_the_same_arrays_as_text(prepared):
    rows = ten_rows(user=2**62 + np.arange(10), price=np.arange(10) / 4)
    typed = rows.assign(time=pd.to_datetime(rows.time, unit="s"), click=rows.click == 1)
    folder = prepared(typed, path="log.parquet", context=["price"])
    assert stored(folder) == stored(prepared(rows, context=["price"]))


def test_the_anonymous_have_no_history_and_no_embedding(load):
    dataset = load(ten_rows(user=["", "guest", "", "guest", *"aaaaaa"]), anonymous=["guest"])
    users = dataset.entities["user"]
    assert dataset.log.user.tolist() == [NOBODY] * 4 + [1] * 6
    assert users.birth.tolist() == [LATEST, day(4)]
    assert users.values.categories[NOBODY] == [UNKNOWN]


def test_encoders_are_fitted_on_training_rows(load):
    rows = ten_rows(
        page=list("ppppqqqrrr"),
        tags=["s|t", "t", "", "t", "s", "", "", "u", "u|t", "u"],
        price=[1.5] * 4 + [2.5] * 4 + [1000, np.nan],
    )
    dataset = load(rows, context=["price", "tags", "page"], min_count=2)
    assert [f.name for f in dataset.fields] == ["user", "item", "page", "tags", "price"]
    assert vocabulary(dataset.entities["item"].encoders, "item") == ["x", "y"]
    context = dataset.log.context
    assert context.categories.ravel().tolist() == [1] * 4 + [2] * 3 + [UNKNOWN] * 3
    tags = context.lists[0].padded(np.array([0, 2, 8]))
    assert tags.tolist() == [[2, 1], [PADDING, PADDING], [UNKNOWN, 1]]
    ranks = [-0.5] * 4 + [0.5] * 5 + [0]
    np.testing.assert_allclose(context.numbers.ravel() / NUMERIC_BOUND, ranks, atol=1e-6)


def test_outcomes_and_kept_columns_are_no_fields(prepared, load):
    rows = ten_rows(user=["007"] * 10, stars=[1, 5] * 5, score=np.arange(10) / 2, note="01")
    settings = {"outcomes": ["stars"], "keep": ["score", "note"]}
    dataset = load(rows, **settings)
    assert [field.name for field in dataset.fields] == ["user", "item"]
    assert [field.kind for field in dataset.outcomes.fields] == ["numeric"]
    given = {"user": "007", "item": "w", "time": START + 9 * DAY, "score_kept": 4.5, "note": "01"}
    test_rows = pd.read_parquet(prepared(rows, **settings) / TEST_ROWS)
    assert test_rows.to_dict("records") == [given | {"label": 0, "#row": 9}]


def test_test_rows_keep_the_file_s_order_within_a_time(prepared):
    rows = ten_rows(time=START + np.array([*range(8), 9, 9]), user=list("ababababzc"))
    test_rows = pd.read_parquet(prepared(rows, split={"fractions": [0.6, 0.2, 0.2]}) / TEST_ROWS)
    assert test_rows[["user", "#row"]].to_numpy().tolist() == [["z", 9], ["c", 8]]


def test_dropped_rows_are_counted_once(load):
    rows = ten_rows(bot="false")
    rows = pd.concat([rows, rows[:2], rows[:1].assign(bot="True"), rows[:1].assign(bot="True")])
    dataset = load(rows, drop={"bot": ["TRUE"]}, drop_duplicates=True)
    assert len(dataset.log) == 10
    assert tuple(remarks(dataset)) == (
        "Left out 3 rows that repeat an earlier row.",
        "Left out 1 rows that have bot = TRUE.",
    )


def test_derived_columns(load):
    derive = {
        "hour": {"source": "HM", "divisor": 100},
        "site": {"source": "url", "pattern": r"//(\w+)"},
    }
    rows = ten_rows(hm=[930, 959, 0, 930, 2359] * 2, url="https://shop/a")
    context = load(rows, derive=derive, context=["Hour", "site"]).context
    assert vocabulary(context, "Hour") == ["9", "0", "23"]
    assert vocabulary(context, "site") == ["shop"]


def test_the_cache_is_keyed_by_content_and_settings(prepared, tmp_path):
    first = prepared()
    made = (first / "dataset.json").stat().st_mtime_ns
    assert prepared() == first
    assert (first / "dataset.json").stat().st_mtime_ns == made
    moved = {"elsewhere/log.csv": ten_rows()}
    assert prepared(files=moved, root=str(tmp_path / "elsewhere")) == first
    assert prepared(ten_rows(click=[0, 1] * 5)) != first
    assert prepared(min_count=2) != first
    one, other = (prepared(files={"i.csv": f"item,g\nx,{g}\n"}, items="i.csv") for g in "ab")
    assert one != other


def test_a_failure_leaves_nothing_in_the_cache(load, tmp_path, monkeypatch):
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "cache"))
    with pytest.raises(InputError):
        load(ten_rows(click=2))
    left = {path.name for path in (tmp_path / "cache").rglob("*") if path.suffix != ".lock"}
    assert left == {"data", "scratch"}


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (ten_rows()[:0], {}, r"log\.csv has no rows"),
        (ten_rows(), {"label": "clik"}, r"log\.csv has no column 'clik'. Did you mean 'click'"),
        (
            ten_rows(click=[0, 1, 5, 4, 1] * 2),
            {},
            r"log\.csv, line 4: column 'click' has '5' \(4 such rows\).*data\.threshold",
        ),
        (ten_rows(click=[0, ""] * 5), {}, "line 3: column 'click' has an empty value.*data.drop"),
        (ten_rows(click=[4, "?"] * 5), {"threshold": 3}, "line 3: .*needs a number"),
        (ten_rows(click=1), {}, "'click' is 1 in every training row.*leave data.label out"),
        (ten_rows(), {"threshold": 3}, "is 0 in every training row.*data.threshold"),
        (ten_rows(time=START), {}, "leaves no train rows"),
        (ten_rows(p="x"), {"context": "p", "numeric": "p"}, "line 2: .*not a finite number"),
        (ten_rows(page="a"), {"context": "page", "categorical": "pgae"}, "Did you mean 'page'"),
        (ten_rows(), {"user": None, "item": None}, "nothing to learn from"),
        (
            ten_rows(),
            {"context": "h", "derive": {"h": {"source": "user", "pattern": "("}}},
            r"data\.derive\.h\.pattern",
        ),
    ],
)
def test_bad_logs(load, rows, settings, message):
    with pytest.raises(InputError, match=message) as caught:
        load(rows, **settings)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("changed", ["data/codecs/time_spellings.py", "io/cells.py"])
def test_a_change_to_a_codec_prepares_the_data_again_under_its_key(prepared, monkeypatch, changed):
    before, read_text = prepared(), Path.read_text
    assert prepared() == before

    def edited(path, **options):
        return read_text(path, **options) + "# a change" * path.as_posix().endswith(changed)

    monkeypatch.setattr(Path, "read_text", edited)
    monkeypatch.setattr(storage.cache, "source_code", storage.source_code.__wrapped__)
    monkeypatch.setattr(storage.keys, "_read_module", storage.keys._read_module.__wrapped__)
    after = prepared()
    assert after != before
    assert storage.key_of(after) == storage.key_of(before)
