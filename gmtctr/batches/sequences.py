"""Reads each user's latest visible clicks from the graph's history."""

import numpy as np
import torch

from gmtctr.batches.batch import Sequences
from gmtctr.batches.gather import IdDropout, gather
from gmtctr.data.dataset import Dataset
from gmtctr.data.fields import PADDING
from gmtctr.data.schema import ITEM
from gmtctr.features.sequences import latest_clicks
from gmtctr.graph.sampling.plan import Roots
from gmtctr.graph.store.graph import Graph

_SECOND = 1_000_000


class SequenceLoader:
    def __init__(self, dataset: Dataset, graph: Graph, length: int) -> None:
        self._history, self._first_item = graph.history, graph.nodes.first[1]
        self._items, self._length = dataset.entities[ITEM], length
        self._timed = dataset.settings.timed
        self.fields = self._items.encoders.fields

    def __call__(self, roots: Roots, dropout: IdDropout | None) -> Sequences:
        history, user = self._history, roots.node[:, 0].copy()
        clicks = np.full((len(user), self._length), -1)
        latest_clicks(history, user, roots.horizon, clicks)
        back, real = np.arange(self._length, 0, -1), clicks >= 0
        entries = clicks[real]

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
            gather([(self._items.values, items)], self.fields, dropout),
            torch.from_numpy(steps),
            torch.from_numpy(ages),
        )
