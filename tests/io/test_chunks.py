"""Tiny chunks stand in for a log that is larger than memory."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from gmtctr.data.dataset import TEST_ROWS, Dataset
from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError
from gmtctr.experiments.prepare import prepare
from gmtctr.graph.recipe import GraphSettings
from gmtctr.graph.store.build import build_graph, cached_graph
from gmtctr.inference.assessment import earlier_rows
from gmtctr.io import chunks
from gmtctr.io.sorting import distinct_in_order, in_order
from gmtctr.storage import write_json
from tests.data.samples import COLUMNS, DAY, START, stored, ten_rows, write
from tests.graph import worlds


@pytest.mark.parametrize("size", [1, 5, 64, 1000])
@pytest.mark.parametrize("values", [1, 3, 200, 2**62])
def test_sorting_is_stable_whatever_the_chunks(monkeypatch, size, values):
    monkeypatch.setattr(chunks, "CHUNK", size)
    random = np.random.default_rng(values)
    a, b = random.integers(-values, values, 150), random.integers(3, size=150) / 2
    a[random.random(150) < 0.3] = 0  # one key with more rows than a chunk holds
    rows = {"a": a, "b": b, "place": np.arange(300).reshape(150, 2)}
    pieces = list(in_order(chunks.chunks_of(rows), "a", "b"))
    assert np.array_equal(chunks.joined(pieces)["place"], rows["place"][np.lexsort((b, a))])
    assert max(len(piece["a"]) for piece in pieces) <= 3 * size
    found = distinct_in_order(chunks.chunks_of(rows), "a", "b")
    assert list(zip(found["a"], found["b"], strict=True)) == sorted(set(zip(a, b, strict=True)))


def awkward_log(folder, **settings):
    """Unsorted parts in three formats, with ties, repeats, lists, gaps and European numbers."""
    random, count = np.random.default_rng(0), 180
    rows = pd.DataFrame(
        {
            "user": random.choice(["a", "b", "c", "guest", "", *"defgh"], count),
            "item": random.integers(12, size=count),
            "time": pd.to_datetime(START + DAY * random.integers(25, size=count), unit="s"),
            "click": random.choice(["yes", "0"], count),
            "tags": random.choice(["x|y", "y", "", "z|x|w"], count),
            "price": [f"{cents / 100:.2f}".replace(".", ",") for cents in range(count)],
            "stars": random.choice(["1", "2", "3", "NA"], count),
            "fold": random.choice(["train", "train", "valid", "test"], count),
        }
    )
    rows["time"] = rows["time"].dt.strftime("%d/%m/%Y")
    write(folder / "log/0.csv.gz", rows[:70].astype({"item": float}))
    write(folder / "log/1.parquet", rows[70:130])
    write(folder / "log/2.csv", pd.concat([rows[130:], rows[170:], rows[75:80]]))
    days = START + DAY * random.permutation(24)
    items = {"item": np.arange(24) % 10, "dt": days, "genre": random.choice([*"pqrs", "p|q"], 24)}
    write(folder / "items.csv", pd.DataFrame(items))
    return {
        **COLUMNS,
        "root": str(folder),
        "path": "log",
        "context": ["tags", "price", "day"],
        "derive": {"day": {"source": "time", "pattern": r"^(\d)"}},
        "outcomes": ["stars"],
        "anonymous": ["guest"],
        "min_count": 2,
        **settings,
    }


CASES = {
    "relations": lambda folder: worlds.random_world(0).write(folder),
    "versions": lambda folder: awkward_log(folder, items={"path": "items.csv", "valid_from": "dt"}),
    "untimed": lambda folder: awkward_log(folder, split={"random": True}, drop_duplicates=True),
    "positives": lambda folder: awkward_log(folder, label=None, drop={"stars": [2]}),
    "hashed": lambda folder: awkward_log(folder, split={"column": "fold"}, hash={"tags": 3}),
}


@pytest.mark.parametrize("case", CASES)
def test_tiny_chunks_give_the_same_data_set_and_graph(tmp_path, monkeypatch, case):
    data, results = DataSettings.parse(CASES[case](tmp_path), "data"), []
    recipe = GraphSettings(relations=worlds.RELATIONS if case == "relations" else None)
    for size in (chunks.CHUNK, 13):
        monkeypatch.setattr(chunks, "CHUNK", size)
        monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / f"cache{size}"))
        folder = prepare(data)
        dataset = Dataset.load(folder)
        graph = stored(cached_graph(folder, dataset, recipe))
        build_graph(dataset, recipe).save(tmp_path / f"unnamed{size}")
        assert stored(tmp_path / f"unnamed{size}") == graph
        tables = {
            path.relative_to(folder): pq.read_table(path) for path in folder.rglob("*.parquet")
        }
        results.append((stored(folder), graph, dataset.notes, tables))
    assert len(pq.read_table(folder / TEST_ROWS)) > 5
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("column", "value", "problem"),
    [
        ("time", "soon", "cannot be read as a time"),
        ("click", "2", "must be 0 or 1"),
        ("user", "1.2e+18", "lost digits"),
        ("price", "dear", "otherwise holds numbers"),
    ],
)
def test_a_fault_in_a_later_chunk_is_found_by_its_line(load, monkeypatch, column, value, problem):
    monkeypatch.setattr(chunks, "CHUNK", 3)
    rows = pd.concat([ten_rows(price=np.arange(10) + 0.5)[::-1]] * 2).astype(str)
    rows.iloc[[7, 9], rows.columns.get_loc(column)] = value
    with pytest.raises(InputError, match=problem) as error:
        load(rows, context=["price"])
    assert f"log.csv, line 9: column '{column}' has '{value}' (2 such rows)" in str(error.value)


def test_earlier_rows_are_counted_across_chunks(tmp_path, monkeypatch):
    dataset = Dataset.load(prepare(DataSettings.parse(awkward_log(tmp_path), "data")))
    monkeypatch.setattr(chunks, "CHUNK", 13)
    log = dataset.log
    node, time = log.user[::-1], log.time[::-1] + np.arange(len(log)) % 2
    earlier = (node[:, None] == log.user) & (log.time < time[:, None]) & (log.user != 0)
    assert np.array_equal(earlier_rows(dataset, node, time, "user"), earlier.sum(axis=1))


@pytest.mark.parametrize(("version", "remedy"), [(3, "Upgrade"), ("x", "Make it"), (0, "Make it")])
def test_a_data_set_of_another_format_is_refused(tmp_path, version, remedy):
    write_json(tmp_path / "dataset.json", {"format_version": version})
    with pytest.raises(InputError, match=f"format {version!r}, .* {remedy}"):
        Dataset.load(tmp_path)
