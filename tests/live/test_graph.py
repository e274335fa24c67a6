"""A live graph against one built from files that hold the same rows.

Only rows outside training are held back, so both have the same encoders.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gmtctr.batches.batch import Reads
from gmtctr.batches.loader import Loader
from gmtctr.data.new_rows import impressions_of
from gmtctr.data.rows import decode_rows
from gmtctr.graph.store.graph import GraphView
from gmtctr.io.frames import frame_table
from gmtctr.io.reader import open_reader
from gmtctr.live.dataset import LiveData
from gmtctr.live.graph import LiveGraph
from gmtctr.live.lists import Lists, NoRoomError
from gmtctr.live.snapshot import Snapshot
from tests.batches.snapshot import BLOCKS, EVERYTHING, arrays
from tests.graph.worlds import (
    END,
    RELATIONS,
    ROLLING,
    SAMPLERS,
    START,
    TRIPLE_RELATIONS,
    VALID,
    described,
    enriched,
    random_rows,
    random_world,
    with_content,
)

NO_EVENTS = np.zeros((0, 2), int)


@pytest.fixture(scope="module")
def reader():
    with open_reader({}) as opened:
        yield opened


def story(seed, versioned):
    """A world, a list of (entity or None, rows) that are added to it, and the world after that."""
    world, random = random_world(seed, hubs=seed % 2 == 1), np.random.default_rng(seed)
    files, fresh = world.files, [f"n{k}" for k in range(6)]
    users, items = [*files["users"].user, "guest", *fresh], [*files["items"].item, "", *fresh]
    events = random_rows(random, users, items, random.integers(START - 5, END + 20, 150))
    events = pd.concat([events, events[:20].assign(label=0), files["log"][:10]], ignore_index=True)
    events = events.assign(part="test", key=events.index)
    first = events.sample(50, random_state=seed).assign(label=lambda rows: 1 - rows.label, watch=9)

    trained = files["log"][files["log"].part == "train"]
    untrained = [item for item in files["items"].item if item not in set(trained.item)]
    new_items = pd.DataFrame({"item": [*fresh[:5], *untrained[:4]]}).assign(
        tags=lambda rows: ["|".join(random.choice(list("pqrxy"), 2)) for _ in rows.index],
        age=lambda rows: random.random(len(rows)).round(2),
        user=lambda rows: random.choice([*users[:3], "n0", "author", ""], len(rows)),
        created=lambda rows: [START + 70, *[""] * (len(rows) - 1)],
    )
    new = {
        "users": pd.DataFrame({"user": fresh[:3], "region": ["north", "west", ""], "age": 30}),
        "accounts": pd.DataFrame({"account": ["a9"], "tags": "p|x"}),
        "items": new_items,
    }
    old_items = files["items"].assign(created=lambda t: t.created.mask(t.item.isin(untrained), ""))
    kept, settings = old_items[~old_items.item.isin(new_items.item)], world.settings
    if versioned:
        old_items = old_items.drop(columns="created").assign(valid=START - 10)
        again = old_items[::3].assign(tags="q|z", age=0.5, valid=VALID + 25)
        kept = old_items = pd.concat([old_items, again])
        changed = old_items.drop_duplicates("item")[::2].assign(tags="z|s|x", valid=VALID + 5)
        dated = new_items.drop(columns="created").assign(valid=VALID + 15)
        new["items"] = pd.concat([dated, changed, dated[:2].assign(tags="y", valid=VALID + 2)])
        settings = settings | {"items": {"path": "items.csv", "valid_from": "valid"}}
    world = replace(world.with_files(items=old_items), settings=settings)

    def parts(kind, rows, count):
        return [
            (kind, rows.iloc[at]) for at in np.array_split(random.permutation(len(rows)), count)
        ]

    early = [*parts(None, first, 3), ("item", new["items"][:6].assign(tags="t|w", age=7))]
    late = [*parts(None, events, 12), *parts("item", new["items"], 4)]
    late += [("user", new["users"]), ("account", new["accounts"])]
    steps = early + [late[k] for k in random.permutation(len(late))]
    whole = world.with_files(
        log=pd.concat([files["log"], events.drop(columns="key")]),
        items=pd.concat([kept, new["items"]]),
        **{name: pd.concat([files[name], new[name]]) for name in ("users", "accounts")},
    )
    asked = random_rows(random, users, items, random.integers(START, END + 30, 120))
    return world, steps, whole, asked


def changes_of(reader, dataset, steps):
    """The rows of each step. An event's key is its origin."""
    for kind, rows in steps:
        rows = rows.astype(object)
        table = frame_table(reader.connection, rows, dataset.settings.derive, [], list(rows))
        origin = {} if kind else {"origin": rows["key"].to_numpy(int)}
        yield [decode_rows(table, dataset, kind) | origin]


def inputs(reader, dataset, graph, recipe, reads, asked):
    """What a model is given, free of node numbers: the fields of each node in its own place."""
    table = frame_table(reader.connection, asked, dataset.settings.derive, [], list(asked))
    rows = impressions_of(table, dataset)
    loader = Loader(dataset, GraphView(graph, recipe, ROLLING), reads, seed=0)
    batch = loader.scoring(rows, np.arange(len(rows)))
    found = arrays(batch)
    shared = {}
    if batch.neighbourhoods:
        for t, nodes in enumerate(batch.neighbourhoods.types):
            name = f"batch.neighbourhoods.types.{t}"
            shared[f"{name}.values"] = np.r_[nodes.index, nodes.roots]
            del found[f"{name}.index"], found[f"{name}.roots"]
    if batch.sequences:
        steps = found["batch.sequences.steps"]
        shared["batch.sequences.items"] = np.r_[np.arange(len(rows)), steps[steps >= 0]]
        found["batch.sequences.steps"] = steps >= 0
    for prefix, index in shared.items():
        found |= {name: a[index] for name, a in found.items() if name.startswith(prefix)}
    return found


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:  # cosines are summed in the order of node numbers
        slack = 1e-6 if name.endswith("masks") else 0
        np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=slack, err_msg=name)


@pytest.mark.parametrize("seed", range(6))
def test_a_live_graph_gives_the_batches_of_one_built_from_files(seed, reader, tmp_path):
    world, steps, whole, asked = story(seed, versioned=seed >= 3)
    recipe = {"relations": RELATIONS, "non_clicks": seed % 3 > 0, "max_edges_read": 4}
    if seed % 2 == (seed >= 3):
        world, whole = with_content(world), with_content(whole)
        steps = [(kind, described(rows) if kind == "item" else rows) for kind, rows in steps]
        recipe["nearest"] = {"below": 12, "among": 10}
    before, after = (each.build(tmp_path, **recipe) for each in (world, whole))
    dataset, graph, merged = before.dataset, before.graph, NO_EVENTS
    batches = list(changes_of(reader, dataset, steps))

    def merge(changes):
        base = Snapshot(dataset, graph, before.recipe, merged=merged)
        grown = base.grown(lambda data: [data.add(part) for part in changes])
        return grown.dataset, grown.graph, grown.merged

    if merges := (0, 0, 8)[seed % 3]:
        dataset, graph, merged = merge(batches[:merges])
    data = LiveData(dataset, merged, 4)
    delta = data.add(batches[merges])
    live = LiveGraph(graph, data, before.recipe, 4)
    live.follow(delta)
    for changes in batches[merges + 1 :]:
        live.follow(data.add(changes))

    settled = merge(batches[merges:])[:2]
    for grown in (data.view, settled[0]):
        own, rebuilt = grown.entities["item"], after.dataset.entities["item"]
        texts = [own.text(node, VALID + 20) for node in own.find(rebuilt.ids)]
        assert texts == [rebuilt.text(node, VALID + 20) for node in range(len(rebuilt))]
    cases = [(before.with_recipe(sampler=name).recipe, EVERYTHING) for name in SAMPLERS]
    cases.append((before.with_recipe(similarity={"co_clicks": 0.5}).recipe, EVERYTHING))
    for case in [*cases, (before.recipe, Reads(history=True, sequence=5, blocks=BLOCKS))]:
        expected = inputs(reader, after.dataset, after.graph, *case, asked)
        assert_same(inputs(reader, data.view, live.view, *case, asked), expected)
        assert_same(inputs(reader, *settled, *case, asked), expected)
    with pytest.raises(AssertionError):
        assert_same(inputs(reader, before.dataset, before.graph, *case, asked), expected)

    edges = live.view.edges  # a hub's lists are searched by neighbour, and these are too short
    for channel in np.flatnonzero(edges.forward):
        kind = live.view.type_of(channel)
        for at in edges.base[channel] + np.arange(*live.view.nodes.first[kind : kind + 2]):
            own = np.arange(edges.start[at], edges.start[at + edges.to_end])
            found = edges.start[at] + edges.by_neighbour[own]
            assert list(found) == sorted(own, key=edges.neighbour.__getitem__)


def with_vectors_of(trained, rebuilt):
    """The rebuilt graph with the node vectors of training, which a live graph keeps."""
    spectra, nodes = trained.graph.spectra, rebuilt.graph.nodes
    places = {name: k for k, name in enumerate(trained.names(range(spectra.first[-1])))}
    old = [places.get(name, 0) for name in rebuilt.names(range(nodes.first[-1]))]
    spectra = spectra._replace(first=nodes.first, line=spectra.line.take(old, axis=1))
    return replace(rebuilt.graph, spectra=spectra).read_only()


@pytest.mark.parametrize("seed", range(2))
def test_posted_edges_paths_and_node_vectors_are_those_of_a_rebuilt_graph(seed, reader, tmp_path):
    world, random = enriched(random_world(seed)), np.random.default_rng(seed)
    world = world.with_files(history=world.files["history"].query(f"time < {VALID}"))
    users = [*world.files["users"].user, "n0", "n1"]
    items, accounts = [*world.files["items"].item, "n2"], ["a0", "a1", "n3"]

    def table(size, **columns):
        return pd.DataFrame({name: random.choice(ids, size) for name, ids in columns.items()})

    late = np.arange(VALID, END)
    posted = {
        "friends": table(150, a=users, b=users, strength=[0, 0.5, 2, 7]),
        "messages": table(60, a=users[-4:], b=users[-4:], time=late[:3]),
        "follows": table(30, user=users, account=accounts, time=late),
        "publishes": table(30, account=accounts[:2], item=items),
    }
    events = random_rows(random, users, items, random.choice(late, 80)).assign(part="test")
    steps = [(name, rows[k::3]) for name, rows in posted.items() for k in (0, 1, 2, 0)]
    steps += [(None, events.assign(key=events.index)[k::4]) for k in range(4)]
    steps = [steps[k] for k in random.permutation(len(steps))]
    grown = {n: pd.concat([world.files[n], rows]) for n, rows in (posted | {"log": events}).items()}
    recipe = {"relations": (*RELATIONS, *TRIPLE_RELATIONS), "bridges": 2}
    recipe["similarity"] = {"vectors": 1}
    before, after = (each.build(tmp_path, **recipe) for each in (world, world.with_files(**grown)))

    batches = list(changes_of(reader, before.dataset, steps))
    data = LiveData(before.dataset, NO_EVENTS, 4)
    live = LiveGraph(before.graph, data, before.recipe, 4)
    for changes in batches:
        live.follow(data.add(changes))
    stored = Snapshot(before.dataset, before.graph, before.recipe)
    merged = stored.grown(lambda data: [*map(data.add, batches)])

    asked = random_rows(random, users, items, random.integers(START, END + 30, 150))
    blocks, features = (*BLOCKS, "spectral"), (*EVERYTHING.node_features, "standing")
    everything = replace(EVERYTHING, blocks=blocks, node_features=features)

    def shown(dataset, graph):
        """Without the codes of accounts and their tags, which depend on their training edges."""
        found = inputs(reader, dataset, graph, before.recipe, Reads(sequence=5), asked)
        found |= inputs(reader, dataset, graph, before.recipe, everything, asked)
        return {name: array for name, array in found.items() if "types.2.values" not in name}

    expected = shown(after.dataset, with_vectors_of(before, after))
    assert_same(shown(data.view, live.view), expected)
    assert_same(shown(merged.dataset, merged.graph), expected)
    with pytest.raises(AssertionError):
        assert_same(shown(before.dataset, before.graph), expected)


def test_a_list_moves_a_logarithmic_number_of_times_until_there_is_no_room():
    lists = Lists(np.array([2, 0, 1]), 1, time=np.array([1, 2, 3]))
    starts = set()
    for time in range(1000):
        lists.append({"list": np.array([1]), "time": np.array([time])})
        starts.add(lists.start[1])
    assert len(starts) <= 10
    assert list(lists["time"][lists.positions(np.arange(3))[1]]) == [1, 2, *range(1000), 3]
    with pytest.raises(NoRoomError):
        lists.append({"list": np.zeros(5000, int), "time": np.zeros(5000, int)})
