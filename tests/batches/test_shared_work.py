"""The rows of a page share work, and must still get exactly what each would get alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import Impressions
from gmtctr.features.block import subjects_of
from gmtctr.graph.sampling.plan import Roots
from gmtctr.graph.store.graph import GraphView
from gmtctr.graph.store.history import Context
from gmtctr.graph.visibility import Visibility
from tests.batches.snapshot import BLOCKS, EVERYTHING, node_by_node
from tests.graph.late import graph_of, with_label_times
from tests.graph.worlds import END, RELATIONS, ROLLING, SAMPLERS, START, VALID, random_world

FROZEN = Visibility("frozen", VALID)  # later rows have different times and one horizon


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    world = random_world(3, rows=900, hubs=True)  # one user has more impressions than a window
    return world.build(tmp_path_factory.mktemp("world"), relations=RELATIONS)


def random_pages(log, random, rows=60):
    """Runs of one user and runs of one time, which need not end together. Items repeat."""

    def in_runs(values):
        return random.choice(values, rows)[np.cumsum(random.random(rows) < 0.2) % rows]

    item, context = random.choice(log.item, rows), random.integers(len(log), size=rows)
    time = in_runs(np.arange(START + 30, END + 10))
    return Impressions(time, in_runs(log.user), item, log.context.take(context))


@pytest.mark.parametrize(
    ("sampler", "visibility", "late"),
    [
        *((sampler, ROLLING, False) for sampler in SAMPLERS),
        ("greedy", FROZEN, False),
        ("greedy", Visibility("untimed", VALID), False),  # one seed for all times
        ("greedy", replace(ROLLING, delay=5), True),
        ("greedy", FROZEN, True),
    ],
)
def test_a_batch_of_pages_equals_its_rows_filled_one_by_one(built, sampler, visibility, late):
    recipe = built.with_recipe(sampler=sampler).recipe
    dataset = with_label_times(built.dataset, seed=0) if late else built.dataset
    view = GraphView(graph_of(dataset, recipe) if late else built.graph, recipe, visibility)
    loader = Loader(dataset, view, replace(EVERYTHING, blocks=BLOCKS), seed=0)
    for seed in range(2):
        table = random_pages(dataset.log, np.random.default_rng(seed))
        rows = np.arange(len(table))
        whole = loader.scoring(table, rows)
        alone = [loader.scoring(table, row) for row in rows[:, None]]
        assert torch.equal(whole.counters, torch.cat([one.counters for one in alone]))
        hoods = [one.neighbourhoods for one in alone]
        for name in ("masks", "links", "side"):
            parts = [getattr(each, name) for each in hoods]
            assert torch.equal(getattr(whole.neighbourhoods, name), torch.cat(parts))
        assert node_by_node(whole.neighbourhoods) == [n for h in hoods for n in node_by_node(h)]


def test_a_twin_has_the_same_node_time_horizon_and_standing(built):
    nodes = np.array([[1, 30, 2], [1, 31, 30], [1, 30, 2], [1, 32, 2], [1, 32, 2]], np.int32)
    time, horizon = START + np.array([[9, 9, 9, 8, 8], [7, 7, 7, 7, 6]])
    roots = Roots(nodes[:, :2].astype(int), np.zeros((5, 2), int), time, horizon)
    context = Context.of(built.dataset.log.context, np.arange(5))
    subjects = subjects_of(built.graph.history, roots, context, nodes, np.arange(nodes.size))
    # Only a node's latest subject is considered, so node 30 in the third row has no twin.
    assert subjects.twin.tolist() == [-1, -1, -1, 0, -1, -1, 3, -1, 2] + [-1] * 6
