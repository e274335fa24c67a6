"""Gives an item that has little history its nearest earlier items as neighbours.

They are those of the timeline as it was at the item's first impression, or at the row's horizon if
that comes first.
"""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.data.dataset import EntitySet
from gmtctr.graph.recipe import NearestSettings
from gmtctr.graph.sampling.neighbourhood import Subgraphs
from gmtctr.graph.sampling.plan import Roots, Samples, put_first
from gmtctr.graph.store.edges import NO_LINK, link_of
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.history import History, visible_history
from gmtctr.graph.store.timeline import directions, first_shown, nearest, search_ends


class Borrowed(NamedTuple):
    rows: np.ndarray
    node: np.ndarray  # (rows, items), the nearest first, or -1
    code: int  # of their link to the row's item

    def link(self, found: Subgraphs) -> None:
        """Joins each to the row's item, unless a relation does already."""
        node = found.node[self.rows]
        which, slot = ((node[:, :, None] == self.node[:, None]).any(axis=2) & (node >= 0)).nonzero()
        row = self.rows[which]
        link = found.link[row, 1, slot]
        link[link == NO_LINK] = self.code
        found.link[row, 1, slot] = found.link[row, slot, 1] = link


class NearestItems:
    def __init__(self, graph: Graph, items: EntitySet, settings: NearestSettings) -> None:
        assert graph.timeline
        self._graph, self._timeline = graph, graph.timeline
        self._items, self._settings = items, settings

    def add_to(self, samples: Samples, roots: Roots) -> Borrowed:
        """Puts them first in the item's sample."""
        borrowed = self.find(roots)
        put_first(samples, borrowed.rows, borrowed.node, np.ones_like(borrowed.node))
        return borrowed

    def find(self, roots: Roots) -> Borrowed:
        graph, timeline, settings = self._graph, self._timeline, self._settings
        counts = np.zeros(len(roots.node), np.int64)
        _count_impressions(graph.history, roots, counts)
        rows, first = np.flatnonzero(counts < settings.below), graph.nodes.first[1]
        item = roots.node[rows, 1] - first
        version = self._items.rows_at(item, roots.time[rows])
        until = np.minimum(roots.horizon[rows], first_shown(graph.nodes, graph.history, item))
        ends = search_ends(timeline, until)

        near, new = np.full((len(rows), settings.items + 1), -1), np.ones(len(rows), bool)
        if len(timeline.found):
            near[:] = timeline.found[item]
            new = (timeline.found_for[item] != np.column_stack([version, ends])).any(axis=1)
        if new.any():
            asked = directions(self._items, version[new])
            near[new] = nearest(timeline, asked, ends[new], settings)
        kept = (near >= 0) & (near != item[:, None])
        kept &= ~np.tril(near[:, :, None] == near[:, None], -1).any(axis=2)  # another version
        kept &= kept.cumsum(axis=1) <= settings.items
        return Borrowed(rows, np.where(kept, first + near, -1), link_of(len(graph.relations)))


@kernel
def _count_impressions(history: History, roots: Roots, counts: np.ndarray) -> None:
    for row, horizon in enumerate(roots.horizon):
        start, end = visible_history(history, roots.node[row, 1], horizon)
        counts[row] = end - start
