"""The stored graph is compact, and gives what a plain layout gives, to the bit."""

from dataclasses import replace
from itertools import pairwise

import numba
import numpy as np
import pandas as pd
import pytest

from gmtctr.batches.loader import Loader
from gmtctr.config.compose import compose_job
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError
from gmtctr.experiments.job import open_loader
from gmtctr.graph.store.build import build_graph
from gmtctr.graph.store.graph import FORMAT_VERSION, Graph, GraphView
from gmtctr.graph.store.history import no_label_times, seen_at, sum_of
from gmtctr.io import chunks
from gmtctr.runs.upgrade import open_graph
from gmtctr.storage import read_json, save_arrays, write_json
from tests.batches.snapshot import EVERYTHING, arrays, differences
from tests.graph.late import graph_of, with_label_times
from tests.graph.worlds import END, ROLLING, START


@pytest.fixture
def built(random_graph):
    return random_graph(1, hubs=True)


def batch(built, graph):
    log = built.dataset.log
    loader = Loader(built.dataset, GraphView(graph, built.recipe, ROLLING), EVERYTHING, seed=0)
    return arrays(loader.scoring(log, np.arange(len(log))))


def describe_as(folder, version):
    names = read_json(folder / "graph.json")
    del names["sum_shift"]
    write_json(folder / "graph.json", names | {"format_version": version})


def save_in_format_1(graph, folder):
    """It has every running sum, int64 rows, and positions among all edges, but no label times."""
    edges, history = graph.edges, graph.history
    graph.save(folder)
    lists = [range(*ends) for ends in pairwise(edges.start)]
    positions = [at for own in lists for at in sorted(own, key=edges.neighbour.__getitem__)]
    sums = [history.signal[a:b].cumsum(0, np.float64) for a, b in pairwise(history.start)]
    wide = {"row": edges.row.astype(np.int64), "by_neighbour": np.array(positions)}
    save_arrays(folder / "edges", wide)
    save_arrays(folder / "history", {"row": history.row.astype(np.int64), "total": np.vstack(sums)})
    for name in (*no_label_times(), "log_time", "log_size"):
        (folder / "history" / f"{name}.npy").unlink()
    describe_as(folder, 1)


@pytest.mark.parametrize("chunk", [chunks.CHUNK, 61])
def test_an_earlier_format_gives_the_same_batches(built, tmp_path, monkeypatch, chunk):
    expected = batch(built, built.graph)
    save_in_format_1(built.graph, tmp_path / "old")
    monkeypatch.setattr(chunks, "CHUNK", chunk)
    old = open_graph(tmp_path / "old")
    np.testing.assert_array_equal(old.edges.by_neighbour, built.graph.edges.by_neighbour)
    assert not differences(batch(built, old), expected)
    old.save(tmp_path / "again")
    assert not differences(batch(built, Graph.load(tmp_path / "again")), expected)

    history = built.graph.history
    wrong = replace(built.graph, history=history._replace(total=history.total + 1)).read_only()
    assert differences(batch(built, wrong), expected)


@pytest.mark.parametrize("chunk", [chunks.CHUNK, 61, 5])
def test_each_block_keeps_its_last_running_sum(built, tmp_path, monkeypatch, chunk):
    edges = built.graph.edges
    monkeypatch.setattr(chunks, "CHUNK", chunk)
    graph = build_graph(built.dataset, built.recipe, tmp_path)
    history, block = graph.history, 2**graph.history.sum_shift
    sums = [history.signal[a:b].cumsum(0, np.float64) for a, b in pairwise(history.start)]
    np.testing.assert_array_equal(history.total, np.vstack(sums)[block - 1 :: block])
    np.testing.assert_array_equal(graph.edges.by_neighbour, edges.by_neighbour)


@pytest.mark.parametrize("chunk", [chunks.CHUNK, 61, 5])
def test_sums_of_arrivals_are_those_of_a_plain_loop_to_the_bit(built, monkeypatch, chunk):
    monkeypatch.setattr(chunks, "CHUNK", chunk)
    history = graph_of(with_label_times(built.dataset, 0), built.recipe).history
    blank, order = history.blank.astype(np.float64), []
    for start, end in pairwise(history.start):
        time = history.label_time[history.row[start:end]]
        order.append(start + np.argsort(time, kind="stable")[: np.count_nonzero(time < LATEST)])
    assert len(history.arrival_time) == len(history.arrival_total) == sum(map(len, order)) // 8

    find_seen, find_sum = numba.njit(seen_at), numba.njit(sum_of)
    places, random = set(), np.random.default_rng(0)
    for node, entries in enumerate(order):
        for horizon in [*random.integers(START - 1, END + 20, 3).tolist(), LATEST]:
            arrived = entries[history.label_time[history.row[entries]] < horizon]
            seen = find_seen(history, node, horizon)
            assert seen.arrival_end - seen.arrival_start == len(arrived)
            gains = sum(history.signal[arrived] - blank, np.zeros_like(blank))
            expected = (seen.end - seen.start) * blank + gains
            assert [find_sum(history, seen, s) for s in range(len(blank))] == expected.tolist()
            places.add((seen.arrival_end % 8, len(arrived) > 8))
    assert len(places) == 16  # every place in a block, in short lists and in long ones


def test_label_times_take_at_most_1_3_times_the_disk(tmp_path):
    """In a hard case: every row has outcomes to reveal, and is in the lists of three tags."""
    random, rows = np.random.default_rng(0), 5000
    time, bought = 10**9 + 600 * np.arange(rows), random.random(rows) < 0.2
    log = {"time": time, "buy": bought, "buy_time": pd.Series(time + 60).where(bought)}
    log |= {name: random.integers(50, size=rows) for name in ("user", "item")}
    log |= {name: random.random(rows) for name in ("price", "seconds")}
    tags = [f"a{item % 3}|b{item % 4}|c{item % 5}" for item in range(50)]
    pd.DataFrame(log).to_parquet(tmp_path / "log.parquet")
    pd.DataFrame({"item": range(50), "tags": tags}).to_parquet(tmp_path / "items.parquet")
    data = {"root": str(tmp_path), "path": "log.parquet", "items": "items.parquet", "label": "buy"}
    data |= {name: name for name in ("user", "item", "time")}
    data |= {"context": [], "outcomes": ["price", "seconds"]}

    def size(**late):
        folder = open_loader(compose_job({f"data.{k}": v for k, v in (data | late).items()}))[2]
        return sum(path.stat().st_size for path in folder.rglob("*.npy"))

    assert 1 < size(label_time="buy_time", window="1d") / size() <= 1.3


def test_a_later_format_is_refused(built, tmp_path):
    built.graph.save(tmp_path)
    describe_as(tmp_path, FORMAT_VERSION + 1)
    with pytest.raises(InputError, match="Upgrade gmtctr"):
        Graph.load(tmp_path)


def test_a_log_with_more_rows_than_the_graph_can_number_is_refused(built, monkeypatch):
    monkeypatch.setattr("gmtctr.graph.store.build.MOST_ROWS", len(built.dataset.log) - 1)
    with pytest.raises(InputError, match="A graph is limited to"):
        build_graph(built.dataset, built.recipe)


def test_a_simulated_log_with_pages_takes_at_most_300_bytes_a_row():
    world = {"rows": 30_000, "page": 10, "page_column": True}
    job = compose_job({"data": "simulated", "data.simulate": world, "data.page": "page_id"})
    _, *folders = open_loader(job)
    stored = sum(path.stat().st_size for folder in folders for path in folder.rglob("*.npy"))
    assert stored / world["rows"] <= 300
