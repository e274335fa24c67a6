"""Path counts, node vectors and bridges, against hand-worked cases and dense matrices."""

import numpy as np
import pandas as pd
import pytest

from gmtctr.batches.batch import Reads
from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import TRAIN
from gmtctr.features.counters import RowCounters
from gmtctr.features.placing import unit, vectors_of
from gmtctr.graph.sampling.sampler import Sampler
from gmtctr.graph.store.build import with_folds
from gmtctr.graph.store.graph import GraphView
from gmtctr.graph.store.history import Context
from gmtctr.graph.visibility import Visibility
from tests.graph.worlds import START, VALID, World, drawn_world, random_world

NOW = VALID + 5


def walks(built, *pairs):
    """Each column of the block, with its scaling undone."""
    counters = RowCounters(built.dataset, built.graph, ["walks"])
    roots = built.roots([(user, item, NOW) for user, item in pairs])
    values = counters(roots, Context.of(built.dataset.log.context, np.zeros(len(pairs), int)))
    names = [name.removeprefix("item.walks.") for name in counters.names]
    return pd.DataFrame(np.expm1(2 * values.astype(float)), columns=names)


def test_paths_of_clicks_are_counted_as_products_of_matrices_count_them(tmp_path):
    world = random_world(1, users=12, items=12, rows=70)
    log = world.files["log"].query(f"time < {NOW} and user != 'guest' and item != ''")
    clicks, skips = (
        pd.crosstab(log.user, log.item, log.label == label, aggfunc="sum").fillna(0)
        for label in (1, 0)
    )
    pairs = [(user, item) for user in clicks.index for item in clicks.columns]
    found, c, s = walks(world.build(tmp_path, relations=[]), *pairs), clicks.values, skips.values
    for name, (first, last) in {
        "click>click>click": (c, c),
        "non_click>click>click": (s, c),
        "click>click>non_click": (c, s),
    }.items():
        others = first @ c.T * (1 - np.eye(len(c)))  # no path returns to its user
        assert (others @ last).any()
        np.testing.assert_allclose(found[f"{name}.count"], (others @ last).ravel(), rtol=1e-5)


def test_a_path_through_a_common_tag_weighs_less(tmp_path):
    tags = {"i": "rare|common", "j": "rare", "k": "common", "l": "common", "m": "common"}
    world = drawn_world({"u": "i", "v": "jklm"}, tags)
    found = walks(world.build(tmp_path, relations=["item.tags"]), ("u", "j"), ("u", "k"))
    assert found["click>item.tags>item.tags.count"].tolist() == pytest.approx([1, 1])
    # Each root has one edge, the clicked item has two tags, and those have two and four items.
    weights = 2000 / np.sqrt(2 * 2) / (1 + 2) / (1 + np.array([2, 4]))
    assert found["click>item.tags>item.tags.weight"].tolist() == pytest.approx(weights, rel=1e-5)


def following(tmp_path, **recipe):
    """u follows v and, three times as strongly, w. z follows u."""
    world = drawn_world({"u": "h", "v": "i", "w": "j", "z": "k"})
    table = pd.DataFrame({"a": list("uuz"), "b": list("vwu"), "w": [1, 3, 1]})
    follows = {"path": "f.csv", "between": ["a", "b"], "types": ["user", "user"]}
    relations = {"follows": follows | {"directed": True, "weight": "w"}}
    world = World(world.files | {"f": table}, world.settings | {"relations": relations})
    return world.build(tmp_path, **recipe)


def test_paths_follow_directions_and_weights(tmp_path):
    found = walks(following(tmp_path), *[("u", item) for item in "ijk"])
    assert found["follows>click.count"].tolist() == pytest.approx([1, 3, 0])
    assert found["follows.back>click.count"].tolist() == pytest.approx([0, 0, 1])
    assert found["follows>click.weight"][1] == pytest.approx(3 * found["follows>click.weight"][0])


def test_the_greedy_sampler_draws_in_proportion_to_weight(tmp_path):
    built = following(tmp_path, budgets={"user": 1, "item": 0})
    samples = built.samples(built.roots([("u", "h", NOW + k) for k in range(2000)]))
    drawn = pd.Series([list(user)[1][1] for user, _ in samples]).value_counts()
    assert drawn["w"] / drawn["v"] == pytest.approx(3, rel=0.2)


def two_groups():
    """Users a0 to a11 click among the items A to F, and b0 to b11 among G to L. One joins both."""
    random = np.random.default_rng(0)
    clicks = {
        f"{group}{k}": list(random.choice(list(items), 3, replace=False))
        for group, items in (("a", "ABCDEF"), ("b", "GHIJKL"))
        for k in range(12)
    }
    return drawn_world(clicks | {"both": "AG"})


def test_node_vectors_tell_groups_apart_and_place_a_newcomer_by_its_edges(tmp_path):
    world = two_groups()
    late = pd.DataFrame({"user": "new", "item": ["H"], "time": VALID + 1, "label": 1})
    world = world.with_files(log=pd.concat([world.files["log"], late.assign(part="valid")]))
    built = world.build(tmp_path, rank=1)

    def cosine(user, item, time):
        roots = built.roots([(user, item, time)])
        user, item = unit(vectors_of(built.graph, roots.node, roots.horizon))[0, :, 0]
        return round(float(user @ item))

    assert [cosine(user, item, NOW) for user in ("a0", "b0") for item in "BK"] == [1, -1, -1, 1]
    assert [cosine("new", "K", time) for time in (VALID + 1, VALID + 2)] == [0, 1]
    assert cosine("a0", "B", START) == 0


def test_a_bridge_puts_a_path_to_the_user_in_a_sample_that_would_miss_it(tmp_path):
    crowd = {f"c{k}": ["j"] for k in range(40)}
    built = drawn_world({"u": [*"abcdefghi"], "v": "aj"} | crowd).build(tmp_path, neighbours=2)
    roots, shares = built.roots([("u", "j", NOW + k) for k in range(50)]), []
    for bridges in (0, 1):
        nodes = Sampler(built.graph, built.with_recipe(bridges=bridges).recipe)(roots).node
        path = {("user", "v"), ("item", "a")}
        shares.append(np.mean([path <= {*built.names(row[row >= 0])} for row in nodes]))
    assert shares[0] < 0.2
    assert shares[1] == 1


def test_a_repeat_of_a_positive_is_no_edge_in_the_graph_of_its_fold(tmp_path):
    """Sampled negatives have no edge of their own pair, so such an edge would give the label."""
    random = np.random.default_rng(0)
    log = pd.DataFrame(
        {"user": random.integers(12, size=300), "item": random.integers(60, size=300)}
    )
    built = World({"log": log}, {"path": "log.csv", "user": "user", "item": "item"}).build(tmp_path)
    view = GraphView(built.graph, built.recipe, Visibility("untimed", 0))
    view, reads = with_folds(view, built.prepared, built.dataset), Reads(neighbourhood=True)
    loader, rows = Loader(built.dataset, view, reads, 0), built.dataset.log.rows_of(TRAIN)
    for fold in range(5):
        batch = loader.training(rows[loader.folds_of(rows) == fold], 0, None)
        assert not batch.neighbourhoods.links[:, 0, 1].any()
