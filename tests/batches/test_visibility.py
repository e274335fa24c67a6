"""Nothing at or after a row's horizon, and no file order, reaches what a model is given.

Split and encoders are held fixed: changes leave the training rows alone, or only trade labels and
outcomes among them.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from gmtctr.batches.batch import Reads
from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import TRAIN
from gmtctr.graph.sampling.sampler import Sampler
from gmtctr.graph.store.build import with_folds
from gmtctr.graph.store.graph import GraphView
from gmtctr.graph.visibility import Visibility
from tests.batches.snapshot import BLOCKS, EVERYTHING, arrays, differences, loader_of
from tests.graph.reference import Reference
from tests.graph.worlds import (
    END,
    RELATIONS,
    ROLLING,
    SAMPLERS,
    START,
    TIMED_TABLES,
    TRIPLE_RELATIONS,
    VALID,
    enriched,
    random_rows,
    random_world,
)

NOW = START + 72
MODES = {  # each with the horizon of a row at NOW
    "rolling": (ROLLING, NOW),
    "delayed": (Visibility("rolling", VALID, delay=5), NOW - 5),
    "frozen": (Visibility("frozen", VALID), VALID),
}


def world_with_targets():
    """Rows at NOW: repeated pairs, the anonymous, and a user and an item that are born there."""
    world = random_world(4, rows=500)
    log, truth = world.files["log"], Reference(world)
    user, item = (
        next(raw for raw in world.files[f"{kind}s"][kind] if truth.birth((kind, raw)) > NOW)
        for kind in ("user", "item")
    )
    old = log.query(f"time < {VALID} and user != 'guest' and item != ''").sample(8, random_state=0)
    pairs = old[["user", "item"]].to_numpy().tolist()
    pairs += [[user, pairs[0][1]], [pairs[1][0], item], [user, item], ["guest", pairs[2][1]]]
    targets = random_rows(np.random.default_rng(0), [""], [""], np.full(len(pairs), NOW))
    targets[["user", "item"]] = pairs
    log = pd.concat([log.assign(target=False), targets.assign(target=True)], ignore_index=True)
    return world.with_files(log=log), targets


WORLD, TARGETS = world_with_targets()
WORLD = enriched(WORLD)
RICH = (*RELATIONS, *TRIPLE_RELATIONS)


def relabel(world, since, random):
    log = world.files["log"].copy()
    log.loc[log.target, "label"] = 1 - log.label
    return world.with_files(log=log)


def change_outcome(world, since, random):
    log = world.files["log"].copy()
    log.loc[log.target, "watch"] += 1.5
    return world.with_files(log=log)


def remove(world, since, random):
    log = world.files["log"]
    kept = (log.time < since) | log.target | (log.index == log.time.idxmax())
    earlier = {name: world.files[name].query(f"time < {since}") for name in TIMED_TABLES}
    return world.with_files(log=log[kept], **earlier)


def rewrite(world, since, random):
    log = world.files["log"].copy()
    later = (log.time >= since) & ~log.target
    for column in ("user", "item", "label", "device", "watch"):
        log.loc[later, column] = random.choice(log[column], later.sum())
    return world.with_files(log=log)


def add(world, since, random):
    """Rows and edges from the horizon on, and newcomers whose IDs renumber every node."""
    files = world.files
    users, items = ([f"{first}{k}" for first in "0z" for k in range(3)] for _ in range(2))
    everyone, everything = [*users, *files["users"].user], [*items, *files["items"].item]
    times = np.r_[np.full(40, since), random.integers(since, END, 80)]
    twins = files["log"].query("target").assign(label=lambda rows: 1 - rows.label)

    def some(ids, size=6):
        return random.choice(ids, size)

    added = {
        "log": pd.concat([random_rows(random, everyone, everything, times), twins]),
        "users": {"user": users, "region": some(["north", "abroad"]), "age": 200},
        "items": {
            "item": items,
            "tags": some(["p|q", "a|r", "zz"]),
            "age": -5.0,
            "user": some(everyone),
            "created": some([str(since), ""]),
        },
        "friends": {"a": some(users, 40), "b": some(everyone, 40), "strength": 3},
        "messages": {"a": some(everyone, 40), "b": some(everyone, 40), "time": since},
        "follows": {"user": everyone, "account": some(["a0", "0"], len(everyone)), "time": since},
        "history": {"user": some(everyone, 40), "item": some(everything, 40), "time": since},
        "triples": {"head": some(everything, 9), "relation": "is", "tail": "e0", "time": since},
        "publishes": {"account": some(["a0", "a1", "0"]), "item": items},
    }
    added["log"]["target"] = False
    grown = {
        name: pd.concat([files[name], pd.DataFrame(rows)], ignore_index=True)
        for name, rows in added.items()
    }
    return world.with_files(**grown)


def shuffle(world, since, random):
    return world.with_files(
        **{name: rows.sample(frac=1, random_state=random) for name, rows in world.files.items()}
    )


def do_all(world, since, random):
    for change in (relabel, change_outcome, rewrite, add, shuffle):
        world = change(world, since, random)
    return world


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    @cache
    def build(change=None, since=NOW):
        world = change(WORLD, since, np.random.default_rng(0)) if change else WORLD
        return world.build(tmp_path_factory.mktemp("world"), relations=RICH)

    return build


def shown(built, rows, visibility, training=False):
    """All that a model is given for these rows of the log, and their nodes in raw IDs."""
    log = built.dataset.log
    result = {}
    kinds = {
        "batch": replace(EVERYTHING, node_features=(*EVERYTHING.node_features, "standing")),
        "tabular": Reads(history=True, blocks=BLOCKS),
        "paths": Reads(history=True, blocks=("walks",)),
        "vectors": Reads(history=True, blocks=("spectral",)),
        "behaviour": Reads(sequence=5),
    }
    for name, reads in kinds.items():
        loader = loader_of(built, reads, visibility)
        batch = loader.training(rows, 0, None) if training else loader.scoring(log, rows)
        result |= arrays(replace(batch, label=None, outcomes=None), name)
    ids = [
        built.dataset.entities[kind].ids.take(getattr(log, kind)[rows]).to_pylist()
        for kind in ("user", "item")
    ]
    roots = built.roots(zip(*ids, log.time[rows], strict=True), visibility)
    nodes = Sampler(built.graph, built.recipe)(roots).node
    return result | {"raw IDs": np.array(built.names(nodes[nodes >= 0]))}


def shown_for_targets(built, visibility, **recipe):
    log, rows = built.dataset.log, []
    devices = built.dataset.context.fitted[0]["value"].to_pylist()
    users, items = built.numbers("user", TARGETS.user), built.numbers("item", TARGETS.item)
    for user, item, device in zip(users, items, TARGETS.device, strict=True):
        same = (log.time == NOW) & (log.user == user) & (log.item == item)
        rows.append(
            np.flatnonzero(same & (log.context.categories[:, 0] == devices.index(device) + 1))[0]
        )
    return shown(built.with_recipe(**recipe), np.array(rows), visibility)


def leaks(changed, change, since, visibility, **recipe):
    before, after = changed(), changed(change, since)
    return differences(*(shown_for_targets(b, visibility, **recipe) for b in (before, after)))


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("change", [relabel, change_outcome, remove, rewrite, add, shuffle])
def test_a_row_sees_nothing_from_its_own_time_on(changed, change, sampler):
    assert not leaks(changed, change, NOW, ROLLING, sampler=sampler)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "recipe",
    [
        {"max_edges_read": 3, "recency": 1, "similarity": {"form": "knn", "k": 2}, "bridges": 2},
        {
            "max_edges_read": None,
            "non_clicks": False,
            "neighbours": 49,
            "similarity": {"co_clicks": 1, "vectors": 1},
        },
    ],
    ids=["capped", "clicks only"],
)
def test_a_row_sees_nothing_from_its_horizon_on(changed, recipe, mode, sampler):
    visibility, horizon = MODES[mode]
    assert not leaks(changed, do_all, horizon, visibility, sampler=sampler, **recipe)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_horizon_one_microsecond_late_is_caught(changed, sampler):
    late = replace(ROLLING, delay=-1)  # `<` becomes `<=`
    found = {
        change: leaks(changed, change, NOW, late, sampler=sampler)
        for change in (relabel, change_outcome, remove, rewrite, add)
    }
    features = "batch.neighbourhoods.types.0.features"
    for paths in found.values():
        assert paths >= {"batch.counters", "tabular.fields.numbers", features}
    assert found[relabel] >= {"batch.neighbourhoods.links", "behaviour.sequences.ages"}
    assert found[add] >= {"paths.fields.numbers", "vectors.fields.numbers"}
    assert found[add] >= {"raw IDs", "batch.neighbourhoods.masks"}


@pytest.mark.parametrize("timed", [True, False], ids=["timed", "untimed"])
def test_a_training_row_sees_neither_its_own_label_nor_later_ones(tmp_path_factory, timed):
    world = random_world(5, rows=400, timed=timed)
    log, order = world.files["log"].copy(), Reference(world).rows.time
    train = log.part == "train"
    first_click = train & (log.label == 1) & (log.user != "guest") & (log.item != "")
    now = order[first_click].sort_values().iloc[first_click.sum() // 2]

    # Trading labels and outcomes, rather than changing them, keeps their training means.
    later = order[train & (order >= now)].sort_values().index
    by_label = log.loc[later].sort_values("label")
    log.loc[later, ["label", "watch"]] = by_label[["label", "watch"]].set_axis(later)
    log.loc[~train, "label"] = 1 - log.label
    pair = [
        w.build(tmp_path_factory.mktemp("world"), relations=RELATIONS)
        for w in (world, world.with_files(log=log))
    ]
    stored = pair[0].dataset.log
    rows = np.flatnonzero((stored.part == TRAIN) & (stored.time <= now))[-30:]
    assert (stored.label[rows] != pair[1].dataset.log.label[rows]).any()

    visibility = ROLLING if timed else Visibility("untimed", 0)
    for sampler in SAMPLERS:
        for delay, leaking in ((0, False), (-1, True)):
            seen = replace(visibility, delay=delay)
            batches = [shown(b.with_recipe(sampler=sampler), rows, seen, True) for b in pair]
            assert bool(differences(*batches)) == leaking


def test_a_row_of_any_fold_sees_the_other_folds_and_not_its_own_label(tmp_path_factory):
    world = random_world(5, rows=400, timed=False)
    log, order = world.files["log"], Reference(world).rows.time
    named = (log.part == "train") & (log.user != "guest") & (log.item != "")
    reads = replace(EVERYTHING, blocks=(*BLOCKS, "spectral"), node_features=("edges", "standing"))

    def shown_at(place, traded):
        """The batch of the row at a place in the order, after two rows have traded labels."""
        changed = log.assign(label=log.label.mask(order.isin(traded), 1 - log.label))
        built = world.with_files(log=changed).build(tmp_path_factory.mktemp("world"))
        view = GraphView(built.graph, built.recipe, Visibility("untimed", 0))
        loader = Loader(built.dataset, with_folds(view, built.prepared, built.dataset), reads, 0)
        batch = loader.training(np.flatnonzero(built.dataset.log.time == place), 0, None)
        return arrays(replace(batch, label=None, outcomes=None))

    clicks, skips = (order[named & (log.label == label)].sort_values() for label in (1, 0))
    for place in clicks.iloc[[3, len(clicks) // 2]]:
        before = shown_at(place, [])
        assert not differences(before, shown_at(place, [place, skips[skips > place].iloc[0]]))
        assert differences(before, shown_at(place, [clicks.iloc[-1], skips.iloc[-1]]))


def test_held_out_rows_of_an_untimed_log_see_training_rows_only(tmp_path_factory):
    world = random_world(5, rows=400, timed=False)
    log = world.files["log"].copy()
    log.loc[log.part != "train", "watch"] += 1
    log.loc[log.part != "train", "label"] = 1 - log.label
    batches = []
    for version in (world, world.with_files(log=log)):
        built = version.build(tmp_path_factory.mktemp("world"), relations=RELATIONS)
        rows = np.flatnonzero(built.dataset.log.part != TRAIN)
        batches.append(shown(built, rows, Visibility("untimed", 0)))
    assert not differences(*batches)


def versioned(added_at=None):
    """Each entity table as versions from before validation; and new ones from `added_at` on."""
    random, files, settings = np.random.default_rng(1), {}, dict(WORLD.settings)
    for name in ("users", "items", "accounts"):
        table = WORLD.files[name].drop(columns="created", errors="ignore")
        key = table.columns[0]

        def redrawn(since, table=table, key=key):
            values = {c: random.permutation(table[c].to_numpy()) for c in table if c != key}
            return table.assign(**values, since=since)

        early = [table.assign(since=START - 1)[2:], redrawn(START + 30)[2:], redrawn(VALID - 1)[2:]]
        late = [redrawn((added_at or 0) + k) for k in (0, 3)]
        if "tags" in table:
            late[0]["tags"] += "|fresh"
        files[name] = pd.concat(early + (late if added_at else []))
    dated = {"valid_from": "since"}
    settings |= {name: {"path": f"{name}.csv", **dated} for name in ("users", "items")}
    settings["entities"] = {"account": settings["entities"]["account"] | dated}
    return replace(WORLD.with_files(**files), settings=settings)


@pytest.fixture(scope="module")
def with_versions(tmp_path_factory):
    return cache(
        lambda at: versioned(at).build(tmp_path_factory.mktemp("world"), relations=RELATIONS)
    )


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("mode", MODES)
def test_a_row_sees_no_version_from_its_own_time_on(with_versions, mode, sampler):
    seen = (
        shown_for_targets(with_versions(at), MODES[mode][0], sampler=sampler) for at in (0, NOW)
    )
    assert not differences(*seen)


def test_a_version_one_microsecond_earlier_reaches_every_input(with_versions):
    found = differences(*(shown_for_targets(with_versions(at), ROLLING) for at in (0, NOW - 1)))
    assert found >= {"raw IDs", "batch.counters", "tabular.fields.categories"}
    assert found >= {
        "behaviour.sequences.items.numbers",
        "batch.neighbourhoods.types.1.values.numbers",
    }

    # Edges wait for the horizon, so with a delay the same nodes are drawn, and compared anew.
    delayed = MODES["delayed"][0]
    found = differences(*(shown_for_targets(with_versions(at), delayed) for at in (0, NOW - 1)))
    assert "batch.neighbourhoods.masks" in found
    assert not found & {"raw IDs", "batch.counters", "batch.neighbourhoods.links"}


def test_one_version_from_the_start_counts_and_compares_as_a_plain_table(tmp_path_factory):
    items = WORLD.files["items"][["item", "tags", "age"]]
    tables = [{"features": ["tags", "age"]}, {"valid_from": "since"}]
    worlds = [
        replace(
            WORLD,
            settings=WORLD.settings | {"items": {"path": "items.csv", **table}, "history": None},
        )
        for table in tables
    ]
    built = [
        world.with_files(items=items.assign(since=START - 1)).build(
            tmp_path_factory.mktemp("world"), relations=["item.tags"]
        )
        for world in worlds
    ]
    assert not differences(*(shown_for_targets(each, ROLLING) for each in built))
