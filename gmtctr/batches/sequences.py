"""Reads each user's latest visible clicks, from the log and from data.history."""

import numpy as np
import torch

from gmtctr.batches.batch import Sequences
from gmtctr.batches.gather import IdDropout, gather
from gmtctr.data.dataset import Dataset
from gmtctr.data.fields import PADDING
from gmtctr.data.schema import ITEM
from gmtctr.data.times import EARLIEST
from gmtctr.features.sequences import latest_clicks, with_history
from gmtctr.graph.sampling.plan import Roots
from gmtctr.graph.store.graph import Graph

_SECOND = 1_000_000


class SequenceLoader:
    def __init__(self, dataset: Dataset, graph: Graph, length: int) -> None:
        self._graph, self._first_item = graph, graph.nodes.first[1]
        self._items, self._length = dataset.entities[ITEM], length
        self._timed = dataset.settings.timed
        self.fields = self._items.encoders.fields

    def __call__(self, roots: Roots, dropout: IdDropout | None) -> Sequences:
        history, user = self._graph.history, roots.node[:, 0].copy()
        clicks = np.full((len(user), self._length), -1)
        latest_clicks(history, user, roots.horizon, clicks)
        item, time = np.zeros_like(clicks), np.full_like(clicks, EARLIEST)
        logged = clicks >= 0
        item[logged], time[logged] = history.other[clicks[logged]], history.time[clicks[logged]]
        if self._graph.history_channel is not None:
            item, time = self._merged(item, time, user, roots.horizon)
        back, real = np.arange(self._length, 0, -1), time > EARLIEST

        row, slot = real.nonzero()
        seen = self._items.rows_at(item[real] - self._first_item, roots.time[row])
        clicked, index = np.unique(seen, return_inverse=True)
        steps, ages = np.full(real.shape, PADDING), np.zeros(real.shape, np.int64)
        steps[real] = len(user) + index
        ages[real] = roots.time[row] - time[real] if self._timed else back[slot] * _SECOND
        items = np.r_[self._items.rows_at(roots.node[:, 1] - self._first_item, roots.time), clicked]
        return Sequences(
            gather([(self._items.values, items)], self.fields, dropout),
            torch.from_numpy(steps),
            torch.from_numpy(ages),
        )

    def _merged(
        self, item: np.ndarray, time: np.ndarray, user: np.ndarray, horizon: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The latest among these clicks and those of data.history, oldest first."""
        edges, length = self._graph.edges, self._length
        row, back, at = with_history(self._graph, user, horizon, np.zeros_like(user), length)
        item = np.hstack([np.zeros_like(item), item])
        time = np.hstack([np.full_like(time, EARLIEST), time])
        place = row, length - 1 - back
        item[place], time[place] = edges.neighbour[at], edges.time[at]
        latest = np.argsort(time, axis=1, kind="stable")[:, length:]
        return np.take_along_axis(item, latest, 1), np.take_along_axis(time, latest, 1)
