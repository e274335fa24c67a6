import pytest

from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError
from tests.data.samples import COLUMNS


def derived(source):
    return {"derive": {"Part": {"source": source, "divisor": 2}}}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"context": ["click"]}, "gives away the label 'click'"),
        ({"context": ["CLICK "]}, "gives away the label"),
        ({"item": "Click"}, "gives away the label"),
        ({"context": ["Watch Time"], "outcomes": ["watch_time"]}, "the outcome 'watch_time'"),
        ({"context": ["part"], **derived("Click")}, "gives away the label"),
        ({"context": ["stars"], "label": "part", **derived("Stars")}, "gives away the label"),
        ({"relations": {"r": {"path": "log.csv", "between": ["Item", "user"]}}}, "see itself"),
        ({"item": "USER"}, "both name"),
        ({"contxt": []}, "no setting 'contxt'. Did you mean 'context'"),
        ({"label": None, "item": None}, "add data.label"),
        ({"label": None, "threshold": 3}, "needs data.label"),
        ({"negatives": {"per_positive": 3}}, "leave data.label out"),
        ({"numeric": "a", "categorical": "A"}, "only one of"),
        ({"user": None, "users": "users.csv"}, "data.users needs data.user"),
        ({"entities": {"shop": "shops.csv"}}, "data.entities.shop.key"),
        ({"split": {"fractions": [0.5, 0.2, 0.2]}}, "add up to 1"),
        ({"split": {"valid": "v.csv"}}, "give both"),
        ({"split": {"random": True, "column": "c"}}, "choose one"),
        ({"time": None, "split": {"dates": ["a", "b"]}}, "needs data.time"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        DataSettings.parse({"path": "log.csv", **COLUMNS, **settings}, "data")
