"""An impression is seen as not yet clicked until its label time."""

import pkgutil
from collections import Counter
from dataclasses import replace

import numba
import numpy as np
import pytest

from gmtctr.batches.batch import Reads
from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import NOBODY
from gmtctr.features import rows as row_blocks
from gmtctr.graph.export.formats import edge_tables
from gmtctr.graph.sampling.sampler import Sampler, roots_of
from gmtctr.graph.store import history as accessors
from gmtctr.graph.store.edges import CLICK, NON_CLICK
from gmtctr.graph.store.graph import Graph, GraphView
from gmtctr.io import chunks
from tests.batches.snapshot import BLOCKS, EVERYTHING, arrays, differences
from tests.graph.late import blanked, graph_of, relabelled, rows_of, with_label_times
from tests.graph.worlds import END, ROLLING, START, VALID

BUILT_IN = tuple(module.name for module in pkgutil.iter_modules(row_blocks.__path__))


def batches(dataset, recipe, asked, blocks=BLOCKS, visibility=ROLLING):
    """All that a graph model and a sequence model are given for the rows `asked`."""
    view, found = GraphView(graph_of(dataset, recipe), recipe, visibility), {}
    for reads in (EVERYTHING, Reads(history=True, sequence=5)):
        loader = Loader(dataset, view, replace(reads, blocks=blocks), seed=0)
        found |= arrays(loader.scoring(asked, np.arange(len(asked))), f"{reads.sequence}")
    return found


def without_label_times(dataset, log):
    return replace(dataset, log=replace(log, label_time=None))


def all_close(a, b):
    return all(a[k].shape == b[k].shape and np.allclose(a[k], b[k], atol=1e-5) for k in a)


@pytest.mark.parametrize("seed", range(2))
def test_a_row_sees_a_log_in_which_the_pending_rows_are_blank(random_graph, seed):
    built = random_graph(seed, hubs=seed == 1).with_recipe(similarity={"co_clicks": seed})
    dataset = with_label_times(built.dataset, seed, twins=False)
    log, recipe = dataset.log, built.recipe
    blocks = tuple(name for name in BLOCKS if name != "trend")  # it dates a click by its arrival
    arrival = log.label_time[(log.label == 1) & (log.time < log.label_time)][-20]
    for now, delay in [(VALID, 0), (END, 0), (arrival + 3, 3)]:
        asked = replace(log, time=np.full(len(log), now))
        given = recipe, asked, blocks, replace(ROLLING, delay=delay)
        found = batches(dataset, *given)
        known = blanked(log, log.label_time >= now - delay)
        assert all_close(found, batches(without_label_times(dataset, known), *given))
    a_moment_later = blanked(log, log.label_time > now - delay)
    assert not all_close(found, batches(without_label_times(dataset, a_moment_later), *given))


@pytest.mark.parametrize(("seed", "non_clicks"), [(0, True), (1, True), (1, False)])
def test_changing_labels_moves_no_bit_before_their_times(random_graph, seed, non_clicks):
    built = random_graph(seed, hubs=seed == 1).with_recipe(non_clicks=non_clicks)
    dataset, random = with_label_times(built.dataset, seed), np.random.default_rng(seed)
    log, now, blocks = dataset.log, VALID + 15, (*BUILT_IN, "whole_past")
    doubled = rows_of(log, np.sort(np.r_[: len(log), np.flatnonzero(log.time > VALID)]))
    log = relabelled(doubled, doubled.time > VALID, random, START)  # twins that differ only in that
    changed = relabelled(log, log.label_time >= now, random, now)

    def moved(time, log, changed):
        asked = replace(log, time=np.minimum(time, log.time + 30))
        both = (replace(dataset, log=each) for each in (log, changed))
        return differences(*(batches(each, built.recipe, asked, blocks) for each in both))

    assert not moved(now, log, changed)
    assert moved(now + 1, log, changed)
    assert moved(now, replace(log, label_time=None), replace(changed, label_time=None))


def test_the_order_of_the_lines_and_the_size_of_a_chunk_play_no_part(random_graph, monkeypatch):
    built = random_graph(1, hubs=True)
    dataset = with_label_times(built.dataset, 1)
    log, random = dataset.log, np.random.default_rng(0)
    expected = batches(dataset, built.recipe, log)
    held_out = random.random(len(log)) * (log.time >= VALID)  # the scale stays the same to the bit
    shuffled = replace(dataset, log=rows_of(log, np.lexsort((held_out, log.time))))
    whole = graph_of(shuffled, built.recipe)
    assert not differences(batches(shuffled, built.recipe, log), expected)
    monkeypatch.setattr(chunks, "CHUNK", 64)
    for name, array in graph_of(shuffled, built.recipe).history._asdict().items():
        np.testing.assert_array_equal(array, getattr(whole.history, name), name)


@pytest.mark.parametrize("non_clicks", [True, False])
def test_a_link_is_a_click_only_from_its_label_time(random_graph, non_clicks):
    built = random_graph(0, hubs=False).with_recipe(non_clicks=non_clicks, relations=[])
    dataset = with_label_times(built.dataset, 0, twins=False)
    log, graph = dataset.log, graph_of(replace(dataset, relations=()), built.recipe)
    seen = Counter()
    for now in range(START, END + 15, 3):
        roots = roots_of(graph, ROLLING, log.user, log.item, np.full(len(log), now))
        links = Sampler(graph, built.recipe)(roots).link[:, 0, 1]
        clicked = (log.label == 1) & (log.label_time < now)
        for user, item, link in zip(log.user, log.item, links, strict=True):
            pair = (log.user == user) & (log.item == item) & (NOBODY not in (user, item))
            visible = clicked[pair & ((log.time < now) if non_clicks else clicked)]
            assert link == (0 if not len(visible) else CLICK if visible[-1] else NON_CLICK)
            seen[link] += 1
    assert len(seen) == 2 + non_clicks


# Only compiled code may call an accessor.
is_click = numba.njit(lambda history, at, horizon: accessors.is_click(history, at, horizon))
seen_at = numba.njit(lambda history, node, horizon: accessors.seen_at(history, node, horizon))
sum_since = numba.njit(lambda history, seen, since: accessors.sum_since(history, seen, since, 0))


def test_a_label_is_hidden_to_the_microsecond_after_a_long_wait(random_graph):
    built = random_graph(0, hubs=False)
    dataset, year = with_label_times(built.dataset, 0), 365 * 86_400 * 10**6
    log = replace(dataset.log, label_time=np.full(len(dataset.log), END + year))
    history = graph_of(replace(dataset, log=log), built.recipe).history
    at = np.flatnonzero(log.label[history.row] == 1)[0]
    clicks = [is_click(history, at, END + year + step) for step in (-1, 0, 1)]
    assert clicks == [False, False, True]


@pytest.mark.parametrize("late", [True, False])
def test_counts_and_sums_within_a_span(random_graph, late):
    built = random_graph(0, hubs=False)
    dataset = with_label_times(built.dataset, 0)
    log = dataset.log
    history = graph_of(dataset if late else without_label_times(dataset, log), built.recipe).history
    miss, hit = np.unique(history.row_signal[:, 0])
    arrival, random = log.label_time if late else log.time, np.random.default_rng(0)
    for user in random.choice(log.user[log.user != NOBODY], 40).tolist():
        since, horizon = sorted(random.integers(START - 5, END + 20, 2).tolist())
        shown, arrived = ((since <= time) & (time < horizon) for time in (log.time, arrival))
        own, seen = log.user == user, seen_at(history, user, horizon)
        assert accessors.log_count_since(history, horizon, since) == shown.sum()
        assert accessors.count_since(history, seen, since) == shown[own].sum()
        expected = miss * shown[own].sum() + (hit - miss) * log.label[own & arrived].sum()
        assert sum_since(history, seen, since) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("non_clicks", [True, False])
def test_an_export_has_each_click_at_its_label_time(random_graph, non_clicks, tmp_path):
    built = random_graph(0, hubs=False).with_recipe(non_clicks=non_clicks, relations=[])
    dataset = with_label_times(built.dataset, 0)
    graph_of(dataset, built.recipe).save(tmp_path)
    log, tables = dataset.log, edge_tables(Graph.load(tmp_path))
    found = {kind[1]: sorted(zip(*columns, strict=True)) for kind, *columns, _ in tables}

    def edges(rows, time):
        rows = rows & (log.user != NOBODY) & (log.item != NOBODY)
        return sorted(zip(log.user[rows], log.item[rows], time[rows], strict=True))

    expected = {"click": edges(log.label == 1, log.label_time)}
    if non_clicks:
        expected["impression"] = edges(True, log.time)
    for events in dataset.relations[-2:]:  # although the recipe names no relation
        expected[events.name] = sorted(zip(events.source, events.target, events.time, strict=True))
    assert found == expected
