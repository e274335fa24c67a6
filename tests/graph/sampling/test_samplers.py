"""The samplers on graphs small enough to work out by hand."""

from collections import Counter

import numpy as np
import pytest

from gmtctr.graph.sampling.sampler import Sampler
from gmtctr.graph.visibility import Visibility
from tests.graph.worlds import END, SAMPLERS, START, drawn_world

DRAWS = 6000
TOLERANCE = 4 * 0.5 / DRAWS**0.5  # four standard errors
CLICKS = {
    # Seen from "root", the users "one", "two" and "three" share that many of its items.
    "root": "abc",
    "one": "a",
    "two": "ab",
    "three": "abc",
    # A chain, c0 – d – c1 – e – c2 – f – c3, with a tag that joins d to z.
    "c0": "d",
    "c1": "de",
    "c2": "ef",
    "c3": "f",
    "far": "z",
    # Two stars, one with a repeated pair.
    "star": "ghijkl",
    "again": "mmmn",
    # Seen from "hg": item o has two edges, and item p four.
    "hg": "op",
    "lone": "o",
    **dict.fromkeys(["crowd1", "crowd2", "crowd3"], "p"),
    # A tree: four items, each with four further users.
    "tree": "ABCD",
    **{f"{item}{k}": item for item in "ABCD" for k in range(4)},
}


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    world = drawn_world(CLICKS, tags={"d": "t", "z": "t"})
    return world.build(tmp_path_factory.mktemp("drawn"), relations=["item.tags"], recency=0)


def draws(built, user, count, **recipe):
    """`count` samples of one user, as raw IDs with their hops, without the root."""
    if "budgets" in recipe:
        recipe["budgets"] = {"user": 0, "item": 0, "tags": 0} | recipe["budgets"]
    built = built.with_recipe(**recipe)
    roots = built.roots([(user, "y", END)] * count, draw=np.arange(count))
    return [{raw: hop for (_, raw), hop in own.items() if hop} for own, _ in built.samples(roots)]


def inclusion(built, user, **recipe):
    counts = Counter(raw for sample in draws(built, user, DRAWS, **recipe) for raw in sample)
    return {raw: count / DRAWS for raw, count in counts.items()}


def about(probabilities):
    return pytest.approx(probabilities, abs=TOLERANCE)


def always(built, user, **recipe):
    first, *others = draws(built, user, 20, **recipe)
    assert all(other == first for other in others)
    return first


def test_greedy_inclusion_probabilities(drawn):
    expected = dict.fromkeys("abc", 1) | {"one": 5 / 12, "two": 11 / 15, "three": 17 / 20}
    assert inclusion(drawn, "root", budgets={"item": 3, "user": 2}) == about(expected)


def test_greedy_first_hop_is_uniform_over_nodes_not_edges(drawn):
    assert inclusion(drawn, "star", budgets={"item": 2}) == about(dict.fromkeys("ghijkl", 1 / 3))
    assert inclusion(drawn, "again", budgets={"item": 1}) == about({"m": 0.5, "n": 0.5})


@pytest.mark.parametrize("sampler", ["greedy", "hgsampling"])
def test_a_type_with_no_budget_is_never_crossed(drawn, sampler):
    assert always(drawn, "c0", sampler=sampler, budgets={"item": 9}) == {"d": 1}
    assert always(drawn, "c0", sampler=sampler, budgets={"user": 9, "tags": 9}) == {}
    through_tag = always(drawn, "c0", sampler=sampler, budgets={"item": 9, "tags": 1})
    assert through_tag == {"d": 1, "t": 2, "z": 3}


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("max_hops", [1, 3, None])
def test_max_hops(drawn, sampler, max_hops):
    chain = {"d": 1, "c1": 2, "e": 3, "c2": 4, "f": 5, "c3": 6}
    recipe = {"sampler": sampler, "max_hops": max_hops, "relations": [], "neighbours": 300}
    samples = draws(drawn, "c0", 20, **recipe, metapaths=[["user", *["item", "user"] * 3]])
    found = {raw: min(s[raw] for s in samples if raw in s) for raw in set().union(*samples)}
    assert found == {raw: hop for raw, hop in chain.items() if hop <= (max_hops or hop)}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_max_edges_read_keeps_the_latest_visible(drawn, sampler):
    built = drawn.with_recipe(sampler=sampler, max_edges_read=2, neighbours=60)
    rows = [("star", "y", END), ("star", "y", START + 4)]
    found = [{raw for _, raw in own} for own, _ in built.samples(built.roots(rows))]
    assert found == [{"star", "k", "l"}, {"star", "i", "j"}]


@pytest.mark.parametrize("recency", [1, 2])
def test_recency_weighs_an_edge_by_its_rank(drawn, recency):
    weights = np.arange(1.0, 7) ** -recency
    expected = dict(zip("lkjihg", weights / weights.sum(), strict=True))
    assert inclusion(drawn, "star", budgets={"item": 1}, recency=recency) == about(expected)


def test_hgsampling_draws_by_squared_score(drawn):
    # Round 1 takes o and p. They give "lone" 1/2 and each of the crowd 1/4: squared, 4 to 1.
    expected = {"o": 1, "p": 1, "lone": 4 / 7} | {f"crowd{k}": 1 / 7 for k in (1, 2, 3)}
    found = inclusion(drawn, "hg", sampler="hgsampling", budgets={"item": 6, "user": 1})
    assert found == about(expected)


def test_hgsampling_spreads_a_budget_over_three_rounds(drawn):
    for sample in draws(drawn, "star", 20, sampler="hgsampling", budgets={"item": 6}):
        assert Counter(sample.values()) == {1: 2, 2: 2, 3: 2}


def test_nodewise_takes_the_same_number_from_each_node(drawn):
    # Two neighbours each fill six places in two hops.
    recipe = {"sampler": "nodewise", "budgets": {"item": 2, "user": 4}}
    samples = draws(drawn, "tree", 200, **recipe)
    exact = [
        sorted(raw[0] for raw in sample) == sorted(3 * [r for r in sample if sample[r] == 1])
        and len(sample) == 6
        for sample in samples
    ]
    assert np.mean(exact) > 0.97  # a node gives up after a few steps to nodes that are taken
    expected = dict.fromkeys("ABCD", 1 / 2) | {f"{i}{k}": 1 / 4 for i in "ABCD" for k in range(4)}
    assert inclusion(drawn, "tree", **recipe) == about(expected)


def test_metapaths_follow_their_types(drawn):
    def walk(*paths):
        return always(drawn, "c0", sampler="metapath", metapaths=paths, neighbours=60)

    tagged, shared = ["user", "item", "tags", "item"], ["user", "item", "user"]
    assert walk(tagged) == {"d": 1, "t": 2, "z": 3}
    assert walk(shared) == {"d": 1, "c1": 2}
    assert walk(tagged, shared) == {"d": 1, "t": 2, "z": 3, "c1": 2}
    assert walk(["item", "user"]) == {}
    assert walk() == {"d": 1, "c1": 2, "e": 3}


def test_a_metapath_step_is_uniform(drawn):
    found = inclusion(drawn, "star", sampler="metapath", budgets={"item": 2})
    assert found == about(dict.fromkeys("ghijkl", 1 / 3))


@pytest.fixture(scope="module")
def dense(random_graph):
    built = random_graph(3, users=60, items=80, rows=3000)
    rows = built.world.files["log"].query("user != 'guest' and item != ''")[:100]
    return built, [(row.user, row.item, END) for row in rows.itertuples()]


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(
    ("neighbours", "max_hops"), [(0, None), (7, None), (19, None), (49, None), (19, 2)]
)
def test_samplers_fill_the_same_size(dense, sampler, neighbours, max_hops):
    built = dense[0].with_recipe(
        sampler=sampler, neighbours=neighbours, max_hops=max_hops, relations=["item.tags"]
    )
    sizes = np.array([[len(s) - 1 for s in pair] for pair in built.samples(built.roots(dense[1]))])
    greedy = built.with_recipe(sampler="greedy").samples(built.roots(dense[1]))
    assert sizes.max() <= neighbours
    assert sizes.mean() >= 0.9 * np.mean([[len(s) - 1 for s in pair] for pair in greedy])
    assert sizes.mean() >= 0.8 * neighbours


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("named", ["user", "item"])
def test_one_budget_leaves_the_roots_unequal_totals(dense, sampler, named):
    built = dense[0].with_recipe(sampler=sampler, relations=[], neighbours=18)
    rows = dense[1]
    shares = [Counter(kind for kind, _ in list(s)[1:]) for s in _greedy(built, rows)]
    built = built.with_recipe(budgets={named: 1})
    sizes = np.array([[len(s) - 1 for s in pair] for pair in built.samples(built.roots(rows))])
    assert sizes.max(0).tolist() == [18 - share[named] + 1 for share in shares]


def _greedy(built, rows):
    return built.with_recipe(sampler="greedy").samples(built.roots(rows))[0]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_candidates_of_one_page_share_the_users_sample(dense, sampler):
    built, rows = dense[0].with_recipe(sampler=sampler), dense[1]
    user = rows[0][0]

    def sample(item, time=END, **how):
        return built.samples(built.roots([(user, item, time)], **how))[0][0]

    first = sample("new")
    assert all(sample(item) == first for item in built.world.files["items"].item)
    assert first not in (sample("new", END + 1), sample("new", seed=1), sample("new", draw=1))
    untimed = Visibility("untimed", 0)
    assert sample("new", END, visibility=untimed) == sample("new", END + 1, visibility=untimed)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_neighbourhood_does_not_depend_on_its_batch(random_graph, sampler):
    built = random_graph(0).with_recipe(sampler=sampler)
    rows = built.world.files["log"][["user", "item", "time"]].to_numpy()[::4]
    sample = Sampler(built.graph, built.recipe)
    together, backwards = sample(built.roots(rows)), sample(built.roots(rows[::-1]))
    alone = [Sampler(built.graph, built.recipe)(built.roots([row])) for row in rows]
    for k, part in enumerate(together):
        assert np.array_equal(part, backwards[k][::-1])
        assert np.array_equal(part, np.concatenate([one[k] for one in alone]))
