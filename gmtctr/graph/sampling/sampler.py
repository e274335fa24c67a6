"""Draws the neighbourhoods of a batch of rows."""

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.data.dataset import Dataset
from gmtctr.data.schema import ITEM
from gmtctr.graph.hashing import mix
from gmtctr.graph.node_map import node_map
from gmtctr.graph.recipe import GraphSettings
from gmtctr.graph.sampling.bridges import add_bridges
from gmtctr.graph.sampling.frontier import sample_frontier
from gmtctr.graph.sampling.nearest import NearestItems
from gmtctr.graph.sampling.neighbourhood import Subgraphs, empty_subgraphs, join
from gmtctr.graph.sampling.plan import Roots, Samples, make_plan, new_scratch
from gmtctr.graph.sampling.walks import sample_metapaths, sample_nodewise
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.visibility import Visibility


def roots_of(
    graph: Graph,
    visibility: Visibility,
    user: np.ndarray,
    item: np.ndarray,
    time: np.ndarray,
    seed: int = 0,
    draw: np.ndarray | int = 0,
) -> Roots:
    """A root's draws follow from its raw ID and the row's time, so never from the batch."""
    node, seeds = np.empty((2, len(time), 2), np.int64)
    node[:, 0], node[:, 1] = user, item
    node += graph.nodes.first[:2]
    roots = Roots(node, seeds, np.array(time), visibility.horizons(time))
    draws = np.full(len(time), draw, np.int64)
    _fill_seeds(graph.nodes.hash, seed, draws, visibility.mode != "untimed", roots)
    return roots


@kernel
def _fill_seeds(
    hashes: np.ndarray, seed: int, draws: np.ndarray, timed: bool, roots: Roots
) -> None:
    for row, draw in enumerate(draws):
        start, moment = mix(mix(0, seed), draw), roots.time[row] if timed else 0
        for side in range(2):
            roots.seed[row, side] = mix(mix(start, hashes[roots.node[row, side]]), moment)


class Sampler:
    """Not for several threads at once: it keeps working memory.

    It needs the `dataset` if the items have text or vectors.
    """

    def __init__(
        self, graph: Graph, settings: GraphSettings, dataset: Dataset | None = None
    ) -> None:
        self._graph, self._method, self._bridges = graph, settings.sampler, settings.bridges
        self._plan, self._scratch = make_plan(graph, settings), new_scratch(graph)
        self._size = 1 + int(self._plan.budget.sum(axis=1).max())
        self._places = node_map(2 * self._size)
        self._nearest = None
        if graph.timeline:
            assert dataset, "Pass the data set: nearest items are found by its vectors."
            self._nearest = NearestItems(graph, dataset.entities[ITEM], settings.nearest)

    def draw(self, roots: Roots) -> Samples:
        rows, graph = len(roots.node), self._graph
        node, hop = np.empty((2, rows, 2, self._size), np.int32)
        samples = Samples(node, hop, np.empty((rows, 2), np.int64))
        given = (graph.nodes, graph.edges, self._plan, roots, self._scratch, samples)
        if self._method == "nodewise":
            sample_nodewise(*given)
        elif self._method == "metapath":
            sample_metapaths(*given)
        else:
            sample_frontier(*given, np.empty(self._size), self._method == "greedy")
        return samples

    def __call__(self, roots: Roots) -> Subgraphs:
        found = empty_subgraphs(len(roots.node), 2 * self._size)
        graph, samples = self._graph, self.draw(roots)
        if self._bridges:
            add_bridges(graph, roots, samples, self._bridges)
        borrowed = self._nearest and self._nearest.add_to(samples, roots)
        join(
            graph.nodes, graph.edges, graph.history.label_time, roots, samples, self._places, found
        )
        if borrowed:
            borrowed.link(found)
        return found
