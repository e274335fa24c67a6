"""The compiled samplers and masks against NetworkX and SciPy, on random graphs."""

from math import inf

import networkx as nx
import numpy as np
import pytest

from gmtctr.features.masks import MASKS, MaskBuilder
from gmtctr.graph.sampling import neighbourhood
from gmtctr.graph.sampling.sampler import Sampler
from gmtctr.graph.store.edges import CLICK, NON_CLICK, OTHER, SELF
from gmtctr.graph.visibility import Visibility
from tests.graph import reference
from tests.graph.reference import Reference
from tests.graph.worlds import END, RELATIONS, ROLLING, SAMPLERS, START, VALID

BUDGETS = {"user": 4, "item": 5, "account": 2, "tags": 2, "region": 1}
EXACT = {"budgets": BUDGETS, "max_edges_read": None, "recency": 0}
LINK_NAMES = {CLICK: "click", NON_CLICK: "non_click", **dict(enumerate(RELATIONS, OTHER))}
MODES = {
    "rolling": (ROLLING, lambda t: t),
    "frozen": (Visibility("frozen", VALID), lambda t: min(t, VALID)),
    "delayed": (Visibility("rolling", VALID, delay=7), lambda t: t - 7),
    "frozen and delayed": (Visibility("frozen", VALID, delay=7), lambda t: min(t - 7, VALID)),
    "until": (Visibility("rolling", VALID, until=START + 45), lambda t: min(t, START + 45)),
    "untimed": (Visibility("untimed", 0), lambda t: t),
}


def questions(truth, seed, count=24):
    """Rows of the log; listed users and items at any time, born or not; and strangers."""
    random, rows = np.random.default_rng(seed), truth.rows
    asked = rows.sample(count, random_state=seed)[["user", "item", "time"]].to_numpy().tolist()
    users, items = truth.files["users"].user, truth.files["items"].item
    asked += [[random.choice(c).item() for c in (users.tolist(), items.tolist(), rows.time)]
              for _ in range(count // 2)]  # fmt: skip
    authored = truth.files["items"].query("user != ''")
    asked += [[r.user, r.item, rows.time.min()] for r in authored[:2].itertuples()]
    last = rows.time.max()
    return [*asked, ["new", items[0], last], [users[1], "new", last], ["new", "new", last]]


def root_names(row):
    nobody = ("guest", "new")
    return [(k, "" if raw in nobody else raw) for k, raw in (("user", row[0]), ("item", row[1]))]


def compare(built, truth, rows, mode, max_hops=inf):
    visibility, horizon_of = MODES[mode]
    recipe, roots = built.recipe, built.roots(rows, visibility)
    drawn, found = built.samples(roots), Sampler(built.graph, recipe)(roots)
    build = MaskBuilder(built.graph, MASKS, recipe.similarity)
    masks = build(found, roots.horizon)
    np.testing.assert_array_equal(build(found, roots.horizon, lines=2), masks[:, :, :2])
    groups, values = truth.features(built.dataset)
    for r, row in enumerate(rows):
        ends, horizon = root_names(row), horizon_of(row[2])
        samples = tuple(
            reference.greedy(truth.visible(horizon, [root]), root, recipe.budgets, seed, max_hops)
            for root, seed in zip(ends, roots.seed[r].tolist(), strict=True)
        )
        assert drawn[r] == samples

        size = found.size[r]
        nodes, graph = built.names(found.node[r, :size]), truth.visible(horizon, ends)
        assert nodes[:2] == ends
        assert sorted(nodes) == sorted(samples[0] | samples[1])
        assert (found.node[r, size:] == -1).all()
        assert found.hop[r, :size].tolist() == [[s.get(n, -1) for s in samples] for n in nodes]
        side = reference.sides(graph, ends, samples)
        assert found.side[r, :size].tolist() == [side[node] for node in nodes]

        link = found.link[r]
        assert (link.diagonal()[:size] == SELF).all()
        assert np.array_equal(link, link.T)
        for i, j in np.argwhere(np.triu(link, 1)):
            assert LINK_NAMES[link[i, j]] in reference.relations_between(graph, nodes[i], nodes[j])

        similarity = reference.cosines(nodes, groups, values, recipe.similarity.groups)
        if recipe.similarity.form == "knn":
            similarity = reference.nearest(nodes, similarity, recipe.similarity.k)
        expected = reference.masks(graph, nodes, side, similarity, len(link))
        np.testing.assert_allclose(masks[r], expected, atol=1e-5)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("seed", "non_clicks"), [(0, True), (1, False)])
def test_neighbourhoods_and_masks(random_graph, seed, non_clicks, mode):
    built = random_graph(seed, timed=False) if mode == "untimed" else random_graph(seed)
    truth = Reference(built.world, non_clicks)
    compare(built.with_recipe(**EXACT, non_clicks=non_clicks), truth, questions(truth, seed), mode)


@pytest.mark.parametrize(
    "recipe",
    [
        {"similarity": {"form": "knn", "k": 1}},
        {"similarity": {"form": "knn", "k": 3}},
        {"similarity": {"form": "knn", "k": 2, "groups": ["tags"]}},
        {"similarity": {"groups": ["age", "region"]}},
        {"similarity": {"groups": []}},
        {"max_hops": 2},
        {"budgets": BUDGETS | {"tags": 0, "user": 0}},
        {"budgets": dict.fromkeys(BUDGETS, 0)},
        {"budgets": dict.fromkeys(BUDGETS, 40)},
    ],
    ids=str,
)
def test_recipes(random_graph, recipe):
    built = random_graph(0).with_recipe(**EXACT | recipe)
    truth = Reference(built.world)
    compare(built, truth, questions(truth, 2, count=8), "rolling", recipe.get("max_hops", inf))


def test_hubs_beyond_the_scan_limit(random_graph):
    built = random_graph(2, items=420, rows=1500, hubs=True).with_recipe(**EXACT)
    truth, files = Reference(built.world), built.world.files
    hub, account = files["log"].user.mode()[0], files["accounts"].account[0]
    late = truth.visible(END - 10, [])
    assert late.degree["user", hub] > 1.2 * neighbourhood._SCAN
    assert late.degree["account", account] > 1.1 * neighbourhood._SCAN

    rows = files["log"].query(f"time >= {END - 10}")
    rows = rows.groupby(rows.user == hub).head(8)[["user", "item", "time"]].to_numpy().tolist()
    unborn = [item for item in files["items"].item if truth.birth(("item", item)) == inf]
    compare(built, truth, rows + [[hub, item, END] for item in unborn[:3]], "rolling")


@pytest.mark.parametrize("mode", ["rolling", "frozen and delayed"])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_sampler_walks_visible_edges_only(random_graph, sampler, mode):
    built, (visibility, horizon_of) = random_graph(0).with_recipe(sampler=sampler), MODES[mode]
    truth = Reference(built.world)
    rows = questions(truth, 3)
    for row, samples in zip(rows, built.samples(built.roots(rows, visibility)), strict=True):
        for root, sample in zip(root_names(row), samples, strict=True):
            graph = truth.visible(horizon_of(row[2]), [root]).subgraph(sample)
            distance = nx.shortest_path_length(graph, root)
            assert all(distance.get(node, inf) <= hop for node, hop in sample.items())
