"""A snapshot with the changes since, in memory."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from gmtctr.data.labels.history import latest_news
from gmtctr.data.rows import Rows
from gmtctr.live.dataset import LiveData
from gmtctr.live.graph import LiveGraph
from gmtctr.live.skew import Skew
from gmtctr.live.snapshot import Snapshot

QUICK = 20_000  # entries of histories, which are sorted again in about a tenth of a second


class LiveState:
    """`dataset` and `graph` show each change at once. With no `room`, it can take none."""

    def __init__(self, base: Snapshot, room: int, skew: Skew) -> None:
        self.dataset, self.graph, self._skew = base.dataset, base.graph, skew
        self.newest = base.newest_before(skew.horizon().time)
        self.data, self._graph = None, None
        self._queue = deque[Rows]()
        self.changes = self.item_changes = 0  # how often anything has changed, and the item table
        if room:
            self.data = LiveData(base.dataset, base.merged, room)
            self.dataset = self.data.view
            if base.graph:
                self._graph = LiveGraph(base.graph, self.data, base.recipe, room)
                self.graph = self._graph.view

    def add(self, changes: Sequence[Rows]) -> None:
        assert self.data
        delta = self.data.add(changes)
        self.changes += 1
        self.item_changes += bool(delta.described_items)
        if self._graph:
            self._graph.follow(delta)
        data, horizon = self.dataset.settings, self._skew.horizon().time
        self.newest = max(self.newest, latest_news(delta.events, delta.lines, data, horizon))

    def added_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The time and the item's node of each row that the graph has beyond `dataset.log`."""
        none = np.zeros(0, np.int64)
        return self._graph.rows.added(len(self.dataset.log)) if self._graph else (none, none)

    @property
    def queued(self) -> int:
        return sum(map(len, self._queue.copy()))

    def queue(self, changes: Sequence[Rows]) -> None:
        """Keep changes for `add_queued`. Another thread may be scoring meanwhile."""
        self._queue.extend(changes)

    def add_queued(self) -> None:
        """Adding a hundred changes at once takes little longer than adding one."""
        if changes := [self._queue.popleft() for _ in range(len(self._queue))]:
            self.add(changes)

    def has_room(self, count: int) -> bool:
        """Whether so many more events will fit, even if each has a new user and a new item."""
        return bool(self.data and self.data.spare >= self.queued + count)

    def needs_new_graph(self, changes: Sequence[Rows], holds_up_scores: bool) -> bool:
        """Whether the changes would take too long in place.

        When an item with a past changes its tags, the whole history of each tag is sorted again.
        """
        if not (self.data and self._graph):
            return False
        moved = (pair for rows in changes if rows.kind for pair in self.data.restated(rows))
        work = sum(self._graph.entries_behind(*pair) for pair in moved)
        return work > max(QUICK, 0 if holds_up_scores else len(self.dataset.log) // 4)
