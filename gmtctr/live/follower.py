"""Keeps a data set and its graph up to date with a journal, in memory."""

from collections.abc import Sequence

from gmtctr.data.labels.history import latest_news
from gmtctr.live.changes import Change
from gmtctr.live.dataset import Delta, LiveData
from gmtctr.live.graph import LiveGraph
from gmtctr.live.journal import Journal
from gmtctr.live.lists import NoRoomError
from gmtctr.live.snapshot import Snapshot


class LiveState:
    """A snapshot and the changes since. `dataset` and `graph` show each further change at once.

    With no first `changes`, it reads the stored files, and can take no change later.
    """

    def __init__(self, base: Snapshot, changes: Sequence[Change], room: int) -> None:
        self.dataset, self.graph, self.newest = base.dataset, base.graph, base.newest
        self.data, self._graph = None, None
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

    def _follow(self, delta: Delta) -> None:
        if self._graph:
            self._graph.follow(delta)
        self.newest = max(
            self.newest, latest_news(delta.events, delta.lines, self.dataset.settings)
        )


class Follower:
    """Not for several threads at once. `trained` is the run's snapshot, with no journal."""

    def __init__(self, trained: Snapshot, journal: Journal) -> None:
        self._trained, self._journal = trained, journal
        self._state: LiveState | None = None
        self._seen, self._room = (0, 0), 1

    def catch_up(self) -> LiveState:
        """Apply what this or another process has written since the last call."""
        while True:
            try:
                return self._advance()
            except NoRoomError:
                self._room *= 2

    def _advance(self) -> LiveState:
        with self._journal.reading() as (last, merged):
            if self._state and (last, merged) == self._seen:
                return self._state
            # Until it is whole again there is no state, so that a failure leaves none half changed.
            state, self._state = self._state, None
            if merged != self._seen[1]:
                state, self._seen, self._room = None, (0, merged), 1
            base = None if state and state.data else self._trained.or_merged(self._journal, merged)
        parts = self._journal.between(base.last if base else self._seen[0], last)
        if base:
            self._room = max(self._room, (last - base.last) // (len(base.dataset.log) // 8 + 1000))
            state = LiveState(base, next(parts, []), self._room)
        assert state
        for changes in parts:
            state.add(changes)
        self._state, self._seen = state, (last, merged)
        return state
