import pytest

from gmtctr.data.schema import DataSettings
from gmtctr.reporting.setting import positive_words


@pytest.mark.parametrize(
    ("settings", "target", "expected"),
    [
        ({"label": "bought"}, None, "'bought'"),
        ({"label": "Label"}, None, "a positive label"),
        ({"label": "stars", "threshold": 4}, None, "'stars' of 4 or more"),
        ({"label": "stars", "threshold": 4, "targets": ["shared"]}, "shared", "'shared'"),
    ],
)
def test_a_report_says_what_a_positive_row_has(settings, target, expected):
    data = DataSettings.parse({"path": "log.csv", "user": "user", "item": "item", **settings})
    assert positive_words(data, target) == expected
