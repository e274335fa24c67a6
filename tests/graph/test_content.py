"""Content in the graph, against plain loops over the files; and what it must not see."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gmtctr.features.counters import RowCounters
from gmtctr.features.masks import MaskBuilder
from gmtctr.graph.recipe import NEAREST
from gmtctr.graph.sampling.sampler import Sampler, roots_of
from gmtctr.graph.store.edges import CLICK, link_of
from gmtctr.graph.store.history import Context
from gmtctr.graph.store.timeline import Timeline, search_ends
from gmtctr.graph.visibility import Visibility
from tests.batches.snapshot import EVERYTHING, arrays, differences, loader_of
from tests.batches.test_visibility import MODES, NOW, TARGETS, WORLD, do_all
from tests.graph.worlds import ROLLING, SAMPLERS, START, VALID, random_world, with_content

DELAYED = Visibility("rolling", VALID, delay=3)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Each item is first shown at a time of its own, and each user sees one item at a time."""
    world = random_world(2, items=60)
    log = world.files["log"].drop_duplicates("time")
    world = with_content(world.with_files(log=log), ["embedding"])
    nearest = {"items": 2, "below": 2, "among": 12}
    return world.build(tmp_path_factory.mktemp("world"), relations=[], nearest=nearest)


@pytest.fixture(scope="module")
def rows(built):
    random, files = np.random.default_rng(0), built.world.files
    ends = (random.choice(files[f"{kind}s"][kind], 150) for kind in ("user", "item"))
    return list(zip(*ends, START + random.integers(100, size=150), strict=True))


def cosine(built, a, b):
    x, y = built.dataset.entities["item"].values.vectors[0][built.numbers("item", [a, b])]
    return x @ y / (np.linalg.norm(x) * np.linalg.norm(y) or 1)


def test_an_item_with_little_history_borrows_the_nearest_that_were_shown_before(built, rows):
    found = Sampler(built.graph, built.recipe, built.dataset)(built.roots(rows, DELAYED))
    log, described = built.world.files["log"], built.world.files["items"].query("embedding != ''")
    assert built.graph.relations == (NEAREST,)
    counts = []
    for row, (user, item, time) in enumerate(rows):
        seen = log[log.time < time - 3]
        before = seen.item[~(seen.item == item).cummax()]
        latest = before[before.isin(described.item)].drop_duplicates()[-12:]
        alike = sorted(
            (cosine(built, item, other) for other in latest if other != item), reverse=True
        )
        expected = [c for c in alike[:2] if c > 0.02] if (seen.item == item).sum() < 2 else []
        slots = np.flatnonzero(found.link[row, 1] == link_of(1))
        borrowed = [raw for _, raw in built.names(found.node[row, slots])]
        assert set(borrowed) <= set(latest)
        cosines = sorted((cosine(built, item, other) for other in borrowed), reverse=True)
        assert [c for c in cosines if c > 0.02] == pytest.approx(expected, abs=0.02)  # int8
        for slot, other in zip(slots, borrowed, strict=True):
            own = seen.label[(seen.user == user) & (seen.item == other)]
            assert found.link[row, 0, slot] == (CLICK + 1 - own.iloc[-1] if len(own) else 0)
            assert found.hop[row, slot, 1] == 1
        nodes = found.node[row, : found.size[row]]
        assert len(set(nodes)) == len(nodes)
        counts.append(len(borrowed))
    assert counts.count(0) > 20 < counts.count(2)


def test_the_searches_that_a_graph_stores_change_nothing(built):
    log, stored = built.dataset.log, built.graph.timeline
    roots = roots_of(built.graph, ROLLING, log.user, log.item, log.time)
    bare = replace(built.graph, timeline=Timeline(*stored[:4]))
    blind = replace(built.graph, timeline=stored._replace(direction=stored.direction[::-1].copy()))
    found = [
        Sampler(g, built.recipe, built.dataset)(roots).node for g in (built.graph, bare, blind)
    ]
    np.testing.assert_array_equal(found[0], found[1])
    np.testing.assert_array_equal(found[0], found[2])  # so the log's own rows search for nothing


def test_a_search_leaves_out_at_most_a_sixteenth_and_63_of_the_entries():
    times = np.arange(5000)
    left_out = times - search_ends(Timeline(times, times, times, np.array([5000])), times)
    assert (left_out <= times / 16).all()
    assert (left_out.min(), left_out.max()) == (0, 63)


@pytest.mark.parametrize("neighbours", [0, 1])
def test_borrowed_items_stay_within_the_budget(built, rows, neighbours):
    small = built.with_recipe(neighbours=neighbours)
    found = Sampler(small.graph, small.recipe, small.dataset)(small.roots(rows))
    assert found.size.max() == 2 + 2 * neighbours
    assert (found.link == link_of(1)).any() == bool(neighbours)


def test_the_similarity_mask_has_the_cosines_of_vectors(built, rows):
    recipe = built.with_recipe(similarity={"groups": ["embedding"]})
    roots = recipe.roots(rows[:20])
    found = Sampler(recipe.graph, recipe.recipe, built.dataset)(roots)
    build = MaskBuilder(recipe.graph, ["similarity"], recipe.recipe.similarity, built.dataset)
    for mask, nodes, size in zip(build(found, roots.horizon), found.node, found.size, strict=True):
        raws = [raw if kind == "item" else "" for kind, raw in built.names(nodes[:size])]
        expected = np.array([[max(cosine(built, a, b), 0) for b in raws] for a in raws])
        np.fill_diagonal(expected, 1)
        np.testing.assert_allclose(mask[0, :size, :size], expected, atol=1e-5)


def test_the_content_block(built, rows):
    counters, log = RowCounters(built.dataset, built.graph, ["content"]), built.world.files["log"]
    context = Context.of(built.dataset.log.context, np.zeros(len(rows), int))
    found = counters(built.roots(rows, DELAYED), context)
    for line, (user, item, time) in zip(found, rows, strict=True):
        past = log[(log.user == user) & (log.time < time - 3)]
        past = past[np.array([cosine(built, other, other) > 0 for other in past.item], bool)]
        near, click = np.array([cosine(built, item, o) for o in past.item]), past.label.to_numpy()
        like, surprise = near.clip(0), click - click.sum() / max(len(click), 1)
        expected = [
            near @ click / (click.sum() + 1),
            near @ (1 - click) / ((1 - click).sum() + 1),
            (near * click).max(initial=0) / 2,
            like @ surprise / (like.sum() + 1),
            like**3 @ surprise / ((like**3).sum() + 0.25),
        ]
        np.testing.assert_allclose(line, 4 * np.array(expected), atol=1e-5)
    assert found.any(axis=0).all()


def test_a_log_without_content_gets_nothing(tmp_path):
    plain = random_world(2).build(tmp_path)
    assert RowCounters(plain.dataset, plain.graph, ["content"]).names == []
    assert plain.graph.timeline is None
    assert NEAREST not in plain.graph.relations


def versioned(world, later):
    """Every item is described at the start, and again at `later`."""
    first = world.files["items"].drop(columns="created").assign(valid=START - 1)
    items = pd.concat([first, first.assign(tags="q|z", valid=later)])
    settings = world.settings | {"items": {"path": "items.csv", "valid_from": "valid"}}
    return replace(world.with_files(items=items), settings=settings)


@pytest.mark.parametrize(("mode", "sampler"), list(zip([*MODES, "rolling"], SAMPLERS, strict=True)))
def test_nothing_from_the_horizon_on_reaches_a_row(mode, sampler, tmp_path):
    visibility, horizon = MODES[mode]

    def given(world):
        built = with_content(world).build(
            tmp_path, sampler=sampler, nearest={"below": 99, "among": 9}
        )
        log, pairs = built.dataset.log, TARGETS[["user", "item"]]
        user, item = (built.numbers(kind, pairs[kind]) for kind in pairs)
        rows = replace(log.take(np.zeros(len(pairs), int)), user=user, item=item)
        rows = replace(rows, time=np.full(len(pairs), NOW))
        reads = replace(EVERYTHING, blocks=("content",))
        batch = loader_of(built, reads, visibility).scoring(rows, np.arange(len(rows)))
        items = batch.neighbourhoods.types[1]
        found = {name: a for name, a in arrays(batch).items() if ".types." not in name}
        assert (batch.neighbourhoods.links == link_of(len(built.graph.relations))).any()
        found["masks"] = found.pop("batch.neighbourhoods.masks").round(4)
        vectors = (own[items.index] for own in items.values.vectors)
        return found | arrays((*vectors, items.features), "items")

    expected = given(WORLD)
    assert not differences(given(do_all(WORLD, horizon, np.random.default_rng(0))), expected)
    if mode == "rolling":
        never = given(versioned(WORLD, NOW + 1000))
        assert not differences(given(versioned(WORLD, NOW)), never)
        assert {"batch.counters", "masks"} <= differences(given(versioned(WORLD, NOW - 1)), never)
