import pytest

from gmtctr import InputError
from gmtctr.config.overrides import parse_overrides


@pytest.mark.parametrize(
    "text",
    [
        "点击",
        "log (1).csv",
        "dt=2024-01-01/x.csv",
        "~/x.csv",
        "2024_01_01",
        "007",
        "a,b.csv",
        "${x}",
        "it's",
    ],
)
def test_paths_and_column_names_stay_as_typed(text):
    assert parse_overrides([f"data.path={text}"], multirun=False) == {"data.path": [text]}


@pytest.mark.parametrize(
    ("argument", "values"),
    [
        ("data.context=[a b, 点击,007]", [["a b", "点击", "007"]]),
        ("data.context=['a,b', 'c']", [["a,b", "c"]]),
        ("data.context=[\r\n  'a,b',\n\t'c'\n]", [["a,b", "c"]]),
        ("data.context=[]", [[]]),
        ("data.context=[a,b],[c]", [["a", "b"], ["c"]]),
        ("data.path=a.csv,'b,c.csv'", ["a.csv", "b,c.csv"]),
        (
            "data.targets=[a,{name: b, positive: [c,d]},e],[a]",
            [["a", {"name": "b", "positive": ["c", "d"]}, "e"], ["a"]],
        ),
        ("data.time=null", [None]),
        ("seed=range(0,3)", [0, 1, 2]),
        ("model.hidden=[8],[8,4]", [[8], [8, 4]]),
        ("+trainer.learning_rate=1e-3,0.5", [0.001, 0.5]),
    ],
)
def test_commas_separate_list_items_and_sweep_values(argument, values):
    assert list(parse_overrides([argument], multirun=True).values()) == [values]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("model=gmt,fm", "Add -m"),
        ("seed=0,1", "Add -m"),
        ("seed", "key=value"),
        ("seed=[1", "cannot read"),
    ],
)
def test_a_malformed_argument_is_named(argument, message):
    with pytest.raises(InputError, match=message):
        parse_overrides([argument], multirun=False)
