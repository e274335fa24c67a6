import pandas as pd
import pytest

from gmtctr import InputError
from gmtctr.data.dataset import TEST_ROWS
from tests.data.samples import COLUMNS, ten_rows


def test_only_test_rows_need_a_baseline_score(prepared):
    folder = prepared(ten_rows().assign(Live=[""] * 9 + ["2.5e-1"]), baseline_score="live")
    assert pd.read_parquet(folder / TEST_ROWS)["baseline_score"].tolist() == [0.25]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"baseline_score": "live"}, "line 11.*must score each test row"),
        ({"baseline_score": "lve"}, "Did you mean 'live'"),
        ({"baseline_score": COLUMNS["label"]}, "is the label"),
        ({"baseline_score": "live", "label": None}, "needs data.label"),
    ],
)
def test_an_unusable_baseline_score_is_refused(prepared, settings, message):
    with pytest.raises(InputError, match=message):
        prepared(ten_rows().assign(live=["0.5"] * 9 + [""]), **settings)
