"""A snapshot with the changes since, in memory."""

from collections import deque
from collections.abc import Sequence

from gmtctr.data.labels.history import latest_news
from gmtctr.live.changes import Change
from gmtctr.live.dataset import Delta, LiveData
from gmtctr.live.graph import LiveGraph
from gmtctr.live.skew import Skew
from gmtctr.live.snapshot import Snapshot


class LiveState:
    """A snapshot and the changes since. `dataset` and `graph` show each further change at once.

    With no first `changes`, it reads the stored files, and can take no change later.
    """

    def __init__(self, base: Snapshot, changes: Sequence[Change], room: int, skew: Skew) -> None:
        self.dataset, self.graph, self._skew = base.dataset, base.graph, skew
        self.newest = base.newest_before(skew.horizon().time)
        self.data, self._graph = None, None
        self._queue = deque[Sequence[Change]]()
        if changes:
            self.data = LiveData(base.dataset, base.merged, room)
            delta, self.dataset = self.data.add(changes), self.data.view
            if base.graph:
                self._graph = LiveGraph(base.graph, self.data, base.recipe, room)
                self.graph = self._graph.view
            self._follow(delta)

    def add(self, changes: Sequence[Change]) -> None:
        assert self.data
        self._follow(self.data.add(changes))

    @property
    def queued(self) -> int:
        return sum(map(len, self._queue.copy()))

    def queue(self, changes: Sequence[Change]) -> None:
        """Keep changes for `add_queued`. Another thread may be scoring meanwhile."""
        self._queue.append(changes)

    def add_queued(self) -> None:
        """Adding a hundred changes at once takes little longer than adding one."""
        if changes := [change for _ in range(len(self._queue)) for change in self._queue.popleft()]:
            self.add(changes)

    def has_room(self, count: int) -> bool:
        """Whether so many more events will fit, even if each has a new user and a new item."""
        return bool(self.data and self.data.spare >= self.queued + count)

    def _follow(self, delta: Delta) -> None:
        if self._graph:
            self._graph.follow(delta)
        data, horizon = self.dataset.settings, self._skew.horizon().time
        self.newest = max(self.newest, latest_news(delta.events, delta.lines, data, horizon))
