import pytest

import gmtctr
from gmtctr import InputError
from gmtctr.config.compose import compose_job, compose_sweep
from gmtctr.config.overrides import parse_overrides
from tests.logs import planted

LOG = "path: log.csv\nlabel: click\n"


@pytest.fixture
def data(tmp_path):
    def composed(text):
        (path := tmp_path / "data.yaml").write_text(LOG + text)
        return compose_job({"data": str(path)}).data

    return composed


@pytest.mark.parametrize(
    ("twice", "message", "joined"),
    [
        (
            "split: {fractions: [0.6, 0.2, 0.2]}\nsplit: {random: true}",
            "'split' is given twice, on lines 3 and 4",
            "split: {fractions: [0.6, 0.2, 0.2], random: true}",
        ),
        (
            "split:\n  random: false\n  fractions: [0.6, 0.2, 0.2]\n  'random': true",
            "'random' is given twice, on lines 4 and 6",
            "split:\n  fractions: [0.6, 0.2, 0.2]\n  'random': true",
        ),
    ],
)
def test_a_repeated_key_is_refused_and_the_remedy_works(data, twice, message, joined):
    with pytest.raises(InputError, match=message):
        data(twice)
    split = data(joined).split
    assert (split.fractions, split.random) == ((0.6, 0.2, 0.2), True)


def test_aliases_are_read_and_a_merged_key_may_be_replaced(data):
    found = data(
        "user: u\nitem: i\nusers: &t {path: u.csv, features: [a]}\nitems: {<<: *t, path: i.csv}"
    )
    assert (found.users.path, found.items.path, found.items.features) == ("u.csv", "i.csv", ("a",))


@pytest.mark.parametrize(
    "text",
    [
        "seed: !!int x",
        "time: !!timestamp x",
        "drop_duplicates: !!bool x",
        "time: !!python/name:os.getcwd",
        "? [a]\n: b",
        "null: 1",
        "time: *nothing",
        "defaults: 3",
        "defaults: [[a]]",
        "---\ntime: t",
        "time: '" + "${" * 500 + "a" + "}" * 500 + "'",
    ],
    ids=lambda text: text[:30],
)
def test_odd_yaml_gives_a_message(data, text):
    with pytest.raises(InputError):
        data(text)


@pytest.mark.parametrize("name", ["MY.YAML", "My.Yml"])
def test_the_suffix_has_any_case(tmp_path, name):
    planted(200).to_csv(tmp_path / "log.csv", index=False)
    gmtctr.init(path=tmp_path / "log.csv", out=tmp_path / name)
    found = compose_job({"data": str(tmp_path / name)}).data
    assert (found.name, found.label, found.root) == (name[:2], "click", str(tmp_path))


def test_a_range_may_have_as_many_values_as_a_sweep_has_jobs():
    assert len(parse_overrides(["seed=range(0,20000,2)"], multirun=True)["seed"]) == 10_000
    with pytest.raises(InputError, match="10,000 jobs"):
        parse_overrides(["seed=range(0,20001,2)"], multirun=True)
    assert len(compose_sweep(parse_overrides(["seed=range(3,0,-1)"], multirun=True))) == 3
