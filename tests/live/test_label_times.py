"""A live graph with late labels and events, against one that is built anew."""

from dataclasses import replace

import numba
import numpy as np
import pytest

from gmtctr.batches.batch import Reads
from gmtctr.data.dataset import TRAIN
from gmtctr.live.dataset import Delta, LiveData
from gmtctr.live.graph import LiveGraph
from gmtctr.live.snapshot import Snapshot
from tests.batches.snapshot import BLOCKS, EVERYTHING
from tests.graph.late import KINDS, blanked, graph_of, relabelled, rows_of, with_label_times
from tests.graph.test_label_times import BUILT_IN
from tests.graph.worlds import END, RELATIONS, START, random_rows, random_world
from tests.live.test_graph import NO_EVENTS, assert_same, changes_of, inputs, reader, story  # noqa: F401


def edges(relation, at):
    return {name: getattr(relation, name)[at] for name in ("source", "target", "time")}


@pytest.mark.parametrize("seed", range(4))
def test_rows_labels_and_events_may_come_in_any_order(seed, reader, tmp_path):  # noqa: F811
    world, random = random_world(seed, hubs=seed % 2 == 1), np.random.default_rng(seed)
    built = world.build(tmp_path, relations=RELATIONS, non_clicks=seed < 2, max_edges_read=4)
    whole, recipe = with_label_times(built.dataset, seed), built.recipe
    final, everywhere = whole.log, np.ones(len(whole.log), bool)
    drafts = [relabelled(final, final.part != TRAIN, random, START), blanked(final, everywhere)]

    # The stored graph has wrong labels in some rows, and 15 events of each kind that will go.
    kept = np.flatnonzero((final.part == TRAIN) | (random.random(len(final)) < 0.3))
    events = {relation.name: relation for relation in whole.relations[-2:]}
    start = np.r_[:30, 20:35]
    relations = (*whole.relations[:-2], *(replace(r, **edges(r, start)) for r in events.values()))
    stored = replace(whole, log=rows_of(drafts[0], kept), relations=relations)
    data = LiveData(stored, NO_EVENTS, 4)
    live = LiveGraph(graph_of(stored, recipe), data, recipe, 4)

    places = {row: place for place, row in enumerate(kept)}
    for log, share in [(drafts[1], 0.5), (drafts[0], 0.5), (final, 1)]:
        rows = np.flatnonzero((final.part != TRAIN) & (random.random(len(final)) < share))
        for part in np.array_split(random.permutation(rows), 8):
            at = np.array([places.setdefault(row, len(places)) for row in part])
            live.follow(Delta(events=rows_of(log, part), rows=at))
    for name in KINDS:
        gone = np.array_split(random.permutation(np.r_[20:35]), 20)
        come = np.array_split(random.permutation(np.r_[30:75]), 20)
        for parts in zip(gone, come, strict=True):
            live.follow(Delta(timed={name: tuple(edges(events[name], at) for at in parts)}))

    ends = world.files["users"].user, world.files["items"].item
    asked, rebuilt = random_rows(random, *ends, np.r_[START : END + 20]), graph_of(whole, recipe)
    rebuilt = replace(rebuilt, spectra=graph_of(stored, recipe).spectra)  # those of training stay
    for reads in (EVERYTHING, Reads(history=True, sequence=5, blocks=(*BUILT_IN, BLOCKS[-1]))):
        expected = inputs(reader, whole, rebuilt, recipe, reads, asked)
        assert_same(inputs(reader, data.view, live.view, recipe, reads, asked), expected)
    unchanged = inputs(reader, stored, graph_of(stored, recipe), recipe, reads, asked)
    with pytest.raises(AssertionError):
        assert_same(unchanged, expected)
    history = live.view.history
    np.testing.assert_array_equal(history.log_time[: history.log_size[0]], final.time)


@pytest.mark.parametrize("versioned", [False, True])
def test_late_labels_follow_an_item_to_its_new_tags(versioned, reader, tmp_path):  # noqa: F811
    world, steps, _, asked = story(0, versioned)
    built = world.build(tmp_path, relations=RELATIONS)
    dataset, recipe = with_label_times(built.dataset, 0), built.recipe
    changes = list(changes_of(reader, dataset, [step for step in steps if step[0]]))
    stored = Snapshot(dataset, graph_of(dataset, recipe), recipe)
    data = LiveData(dataset, NO_EVENTS, 4)
    live = LiveGraph(stored.graph, data, recipe, 4)
    for part in changes:
        live.follow(data.add(part))
    grown = stored.grown(lambda data: [*map(data.add, changes)])
    expected = inputs(reader, grown.dataset, grown.graph, recipe, EVERYTHING, asked)
    assert_same(inputs(reader, data.view, live.view, recipe, EVERYTHING, asked), expected)
    assert len(grown.graph.history.arrival_entry) != len(stored.graph.history.arrival_entry)
    # Arrays of other types would have every kernel compiled again.
    assert len({numba.typeof(g.history) for g in (built.graph, stored.graph, live.view)}) == 1
