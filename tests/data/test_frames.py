"""Of a DataFrame, only the columns that the settings name reach the cache and the run."""

import pandas as pd
import pytest

import gmtctr
from gmtctr.data.dataset import Dataset
from gmtctr.data.frames import store_frames
from gmtctr.data.schema import DataSettings
from gmtctr.experiments.prepare import prepare
from gmtctr.io.frames import path_for
from tests.logs import COLUMNS, planted, planted_items

LOG = planted(300).assign(email=[f"someone{k}@example.org" for k in range(300)])
ITEMS = planted_items().assign(email="seller@example.org")
ROLES = {"user", "item", "click"}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "cache"))


def stored(frame, **settings):
    """The file for `frame`, which stands wherever a setting has `...`."""
    path = str(path_for(frame))

    def placed(value):
        if isinstance(value, dict):
            return {key: placed(inner) for key, inner in value.items()}
        return path if value is ... else value

    return store_frames([DataSettings.parse(placed({"path": ..., **COLUMNS, **settings}))])[path]


def kept(frame, **settings):
    return {name for name in pd.read_parquet(stored(frame, **settings)) if "index" not in name}


@pytest.mark.parametrize(
    ("settings", "further"),
    [
        ({"context": ["Surface"], "keep": ["price"]}, {"surface", "price"}),
        ({"context": ["hour"], "derive": {"hour": {"source": "time", "divisor": 3600}}}, {"time"}),
        ({"query": "SELECT * FROM log WHERE Price > 0.5"}, {"price"}),
        ({"query": "SELECT DISTINCT * FROM log ORDER BY time"}, {"time"}),
        ({"relations": {"on": {"path": ..., "between": ["item", "surface"]}}}, {"surface"}),
    ],
)
def test_a_column_that_nothing_names_is_left_out(settings, further):
    assert kept(LOG, **settings) == ROLES | further


def test_event_ids_and_the_object_of_a_named_field_are_kept():
    rows = LOG.assign(event_id=range(300), props=[{"slot": 1}] * 300)
    assert kept(rows, context=["props.slot"]) == ROLES | {"event_id", "props"}


def test_a_query_keeps_the_columns_that_it_reads_without_naming_them():
    query = "SELECT user, item, click, COLUMNS('^pri') AS cost FROM log"
    assert "price" in kept(LOG, query=query, context=["cost"])


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({}, {"item", "tags", "length", "email"}),
        ({"query": "FROM log"}, {"item", "tags", "length", "email"}),
        ({"query": "SELECT item, tags FROM log"}, {"item", "tags"}),
        ({"features": ["length"]}, {"item", "length"}),
    ],
)
def test_a_side_table_keeps_its_features(table, expected):
    assert kept(ITEMS, path="log.csv", items={"path": ..., **table}) == expected


def test_rows_that_differ_only_in_a_column_that_is_left_out_are_no_duplicates():
    rows = pd.concat([LOG, LOG[:7], LOG[:20].assign(email="other@example.org")])
    data = DataSettings.parse({"path": stored(rows), **COLUMNS, "drop_duplicates": True})
    assert len(Dataset.load(prepare(data)).log) == 320


def test_a_misspelt_column_is_still_met_with_the_right_one():
    with pytest.raises(gmtctr.InputError, match=r"no column 'prise'\. Did you mean 'price'"):
        stored(LOG, context=["prise"])


def test_no_command_leaves_an_unused_column_on_the_disk(tmp_path):
    data = {"path": LOG, "items": {"path": ITEMS, "features": ["tags"]}, "time": "time", **COLUMNS}
    quick = ("model=lr", "trainer.max_steps=2")
    gmtctr.init(out=tmp_path / "my.yaml", **data, context=["surface"])
    gmtctr.train(*quick, data=tmp_path / "my.yaml", out=tmp_path / "run")
    gmtctr.sweep(*quick, "data.context=[price],[surface]", data=data, out=tmp_path / "sweep")
    gmtctr.tune(*quick, trials=1, data=data, out=tmp_path / "tuned")
    tables = [pd.read_parquet(file) for file in tmp_path.rglob("*.parquet")]
    assert any("price" in table for table in tables)
    assert not any("example.org" in table.to_csv() for table in tables)
    others = (file for file in tmp_path.rglob("*") if file.is_file())
    assert not any(b"@example.org" in file.read_bytes() for file in others)
