"""Gives an item that has little history its nearest earlier items as neighbours.

They are searched for as a row is drawn, exactly, among the latest entries of the timeline that the
row may see. An approximate index would depend on the order in which items reached it, so a live
graph would differ from a rebuilt one. USearch brings no OpenMP of its own, as Faiss does, which on
macOS crashes beside PyTorch's.
"""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.data.dataset import EntitySet
from gmtctr.graph.recipe import NearestSettings
from gmtctr.graph.sampling.neighbourhood import Subgraphs
from gmtctr.graph.sampling.plan import Roots, Samples
from gmtctr.graph.store.edges import NO_LINK, link_of
from gmtctr.graph.store.graph import Graph
from gmtctr.graph.store.history import History, visible_history
from gmtctr.graph.store.timeline import RADIUS, Timeline, directions
from gmtctr.graph.visibility import visible_end

_UNLIKE = 2 * RADIUS**2  # the squared distance of two directions at a right angle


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
        """Puts them first in the item's sample. If that is full, the last nodes drawn make room."""
        borrowed, size = self.find(roots), samples.node.shape[2]
        rows, near, drawn = borrowed.rows, borrowed.node, samples.node[borrowed.rows, 1]
        is_drawn = np.arange(size) < samples.size[rows, 1, None]
        is_drawn &= ~(drawn[:, :, None] == near[:, None]).any(axis=2)

        def inserted(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            return np.hstack([old[:, :1], new, old[:, 1:]])

        real = inserted(is_drawn, near >= 0)
        order = np.argsort(~real, axis=1, kind="stable")[:, :size]
        for array, new in ((samples.node, near), (samples.hop, np.ones_like(near))):
            array[rows, 1] = np.take_along_axis(inserted(array[rows, 1], new), order, axis=1)
        samples.size[rows, 1] = np.minimum(real.sum(axis=1), size)
        return borrowed

    def find(self, roots: Roots) -> Borrowed:
        from usearch.index import MetricKind, search

        timeline, settings, first = self._timeline, self._settings, self._graph.nodes.first[1]
        ends = np.zeros(len(roots.node), np.int64)
        _visible_ends(self._graph.history, timeline, roots, settings.below, ends)
        rows = np.flatnonzero(ends)
        item = roots.node[rows, 1] - first
        own = directions(self._items, self._items.rows_at(item, roots.time[rows]))
        described = own.any(axis=1)
        rows, item, own = rows[described], item[described], own[described]

        count = settings.items + 1  # since the item may find itself
        entry, distance = np.zeros((len(rows), count), int), np.full((len(rows), count), _UNLIKE)
        together: dict[int, list[int]] = {}  # the rows of a page share one search
        for k, end in enumerate(ends[rows].tolist()):
            together.setdefault(end, []).append(k)
        for end, group in together.items():
            start, most = max(end - settings.among, 0), min(count, end, settings.among)
            found = search(
                timeline.direction[start:end], own[group], most, MetricKind.L2sq, exact=True,
                threads=1,
            )  # fmt: skip
            entry[group, :most], distance[group, :most] = found.keys + start, found.distances

        near = timeline.item[entry]
        kept = (distance < _UNLIKE) & (near != item[:, None])
        kept &= ~np.tril(near[:, :, None] == near[:, None], -1).any(axis=2)  # another version
        kept &= kept.cumsum(axis=1) <= settings.items
        return Borrowed(rows, np.where(kept, first + near, -1), link_of(len(self._graph.relations)))


@kernel
def _visible_ends(
    history: History, timeline: Timeline, roots: Roots, below: int, ends: np.ndarray
) -> None:
    """For each row whose item has fewer impressions than `below`, where its timeline ends."""
    for row, horizon in enumerate(roots.horizon):
        start, end = visible_history(history, roots.node[row, 1], horizon)
        if end - start < below:
            ends[row] = visible_end(timeline.time, 0, timeline.size[0], horizon)
