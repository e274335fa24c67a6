"""Reads each user's latest visible clicks from the graph's history."""

import numpy as np
import torch

from gmtctr.batches.batch import Sequences
from gmtctr.batches.gather import Forgetting, gather
from gmtctr.data.dataset import NOBODY, Dataset
from gmtctr.data.fields import PADDING
from gmtctr.data.schema import ITEM
from gmtctr.graph.graph import Graph
from gmtctr.graph.plan import Roots
from gmtctr.graph.visibility import visible_end

_SECOND = 1_000_000


class SequenceLoader:
    def __init__(self, dataset: Dataset, graph: Graph, length: int) -> None:
        self._history, self._first_item = graph.history, graph.nodes.first[1]
        self._items, self._length = dataset.entities[ITEM], length
        self._timed = dataset.settings.timed
        self.fields = self._items.encoders.fields
        rows = graph.history.row[: graph.history.start[self._first_item]]  # the users' entries
        self._clicks = np.flatnonzero(
            (dataset.log.label[rows] == 1) & (dataset.log.item[rows] != NOBODY)
        )

    def __call__(self, roots: Roots, forgetting: Forgetting | None) -> Sequences:
        history, user = self._history, roots.node[:, 0]
        start = history.start[user]
        spans = zip(start, history.start[user + 1], roots.horizon, strict=True)
        end = [visible_end(history.time, *span) for span in spans]
        first, last = np.searchsorted(self._clicks, [start, end])
        back = np.arange(self._length, 0, -1)
        slots = last[:, None] - back
        real = slots >= first[:, None]
        entries = self._clicks[slots[real]]

        row, slot = real.nonzero()
        seen = self._items.rows_at(history.other[entries] - self._first_item, roots.time[row])
        clicked, index = np.unique(seen, return_inverse=True)
        steps, ages = np.full(real.shape, PADDING), np.zeros(real.shape, np.int64)
        steps[real] = len(user) + index
        ages[real] = (
            roots.time[row] - history.time[entries] if self._timed else back[slot] * _SECOND
        )
        items = np.r_[self._items.rows_at(roots.node[:, 1] - self._first_item, roots.time), clicked]
        return Sequences(
            gather([(self._items.values, items)], self.fields, forgetting),
            torch.from_numpy(steps),
            torch.from_numpy(ages),
        )
