"""Delta and Iceberg tables give their live rows, and other libraries' frames stand for pandas."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gmtctr
from gmtctr.errors import InputError
from gmtctr.io.finding import find_files
from gmtctr.io.lakes import pinned, table_versions
from tests.logs import COLUMNS, planted


def rows_of(path):
    return pd.concat(map(pd.read_parquet, find_files(str(path))))["n"].tolist()


def numbered(*numbers):
    return pa.table({"n": numbers, "day": [f"day {n // 3}" for n in numbers]})


@pytest.mark.parametrize("vectors", ["false", "true"])
def test_a_delta_table_gives_its_live_rows_oldest_first(vectors, tmp_path):
    delta = pytest.importorskip("deltalake")
    path, options = tmp_path / "log", {"delta.enableDeletionVectors": vectors}
    for start in (0, 3, 6):
        rows = numbered(start, start + 1, start + 2)
        delta.write_deltalake(path, rows, mode="append", partition_by="day", configuration=options)
    delta.DeltaTable(path).delete("n = 7")
    with pinned():
        assert table_versions(["log"], str(tmp_path)) == {str(path): 3}
        delta.write_deltalake(path, numbered(9), mode="append")
        assert rows_of(path) == [0, 1, 2, 3, 4, 5, 6, 8]
    assert rows_of(path) == [0, 1, 2, 3, 4, 5, 6, 8, 9]
    assert rows_of(f"{path}@v1") == [0, 1, 2, 3, 4, 5]
    with pytest.raises(InputError, match=r"no version 9\. Its latest is 4"):
        rows_of(f"{path}@v9")
    for piece in (tmp_path, path / "*" / "*.parquet", next(path.glob("day=*"))):
        with pytest.raises(InputError, match="deleted and replaced rows"):
            rows_of(piece)


def iceberg_table(folder):
    """It has the rows 0, 1, 2, 3 and 5, at version 3."""
    catalog = pytest.importorskip("pyiceberg.catalog.sql").SqlCatalog
    lake = catalog("lake", uri="sqlite://", warehouse=folder.as_uri())
    lake.create_namespace("shop")
    table = lake.create_table("shop.log", numbered(0).schema)
    table.append(numbered(0, 1, 2))
    table.append(numbered(3, 4, 5))
    table.delete("n = 4")
    lake.close()
    return folder / "shop" / "log"


def test_an_iceberg_table_gives_its_live_rows_also_after_a_move(tmp_path):
    path = iceberg_table(tmp_path).rename(tmp_path / "moved")
    assert rows_of(path) == [0, 1, 2, 3, 5]
    assert table_versions([str(path)]) == {str(path): 3}
    assert rows_of(f"{path}@v1") == [0, 1, 2]
    current = next(path.glob("metadata/00003-*.json"))
    current.with_name("00003-lost.metadata.json").write_text("{}")  # as a failed commit leaves it
    with pytest.raises(InputError, match="Only its catalog knows"):
        rows_of(path)
    assert rows_of(current) == [0, 1, 2, 3, 5]


def test_arrow_and_polars_stand_for_a_dataframe(tmp_path):
    polars = pytest.importorskip("polars")
    rows = planted(600).assign(user=lambda log: 2**60 + log["user"].str[1:].astype(int))
    table, data = pa.Table.from_pandas(rows), {**COLUMNS, "time": "time"}
    quick = "model=lr", "trainer.max_epochs=1"
    expected = gmtctr.train(*quick, data={"path": rows, **data}, out=tmp_path / "pandas")["test"]
    found = gmtctr.train(*quick, data={"path": table, **data}, out=(run := tmp_path / "run"))
    assert found["test"] == expected

    later = {"user": [None, *rows["user"][:4]], "item": rows["item"][:5].tolist()}
    with gmtctr.Predictor(run) as predictor:
        scores = predictor.score(pd.DataFrame(later, dtype=object))
        for frame in (pa.table(later), polars.DataFrame(later)):
            np.testing.assert_array_equal(predictor.score(frame), scores)
            np.testing.assert_array_equal(gmtctr.predict(run, frame)["score"], scores)
        new = polars.from_arrow(table[-2:]).with_columns(polars.col("time") + 1000)
        assert predictor.add_events(new).added == 2
        with pickle.loads(pickle.dumps(predictor)) as sent:  # it has the same store
            assert sent.add_events(new).added == 0
    with gmtctr.Predictor(run, until=1_700_020_000) as early, pytest.raises(InputError):
        pickle.dumps(early)
