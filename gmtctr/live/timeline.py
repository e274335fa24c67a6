"""The timeline of a live graph."""

from collections.abc import Sequence

import numpy as np

from gmtctr.data.dataset import EntitySet
from gmtctr.graph.store.edges import Nodes
from gmtctr.graph.store.history import History
from gmtctr.graph.store.timeline import Timeline, entries_of, first_shown, in_time_order
from gmtctr.live.lists import picked, stacked
from gmtctr.live.room import with_room


class LiveTimeline:
    """`items`, `nodes` and `history` are live. `view` shows each change at once."""

    def __init__(self, stored: Timeline, items: EntitySet, nodes: Nodes, history: History) -> None:
        self._items, self._nodes, self._history = items, nodes, history
        self._shown = first_shown(nodes, history, np.arange(len(items)))
        most = len(items.values.categories)  # no version has two entries
        self._columns = {
            name: with_room(getattr(stored, name), most) for name in ("time", "item", "direction")
        }
        self.view = Timeline(**self._columns, size=stored.size.copy())

    def follow(self, shown: Sequence[np.ndarray], described: Sequence[np.ndarray]) -> None:
        """Follows the items that have new impressions or new rows, once the history has them."""
        none, view = np.zeros(0, np.int64), self.view
        seen = np.concatenate([none, *shown])
        first = first_shown(self._nodes, self._history, seen)
        changed = np.unique(np.concatenate([seen[first != self._shown[seen]], *described]))
        if not len(changed):
            return
        start = view.time[: view.size[0]].searchsorted(self._shown[changed].min())
        old = start + np.flatnonzero(np.isin(view.item[start : view.size[0]], changed))
        self._shown[seen] = first
        gone = picked(self._columns, old)
        come = entries_of(self._items, self._nodes, self._history, changed)
        if all(np.array_equal(gone[name], come[name]) for name in come):
            return
        # Only the entries from the earliest change on are sorted again.
        start = view.time[: view.size[0]].searchsorted(np.r_[gone["time"], come["time"]].min())
        kept = picked(self._columns, np.delete(np.arange(start, view.size[0]), old - start))
        tail = in_time_order(stacked(kept, come), self._nodes)
        view.size[0] = start + len(tail["time"])
        for name, column in self._columns.items():
            column[start : view.size[0]] = tail[name]
