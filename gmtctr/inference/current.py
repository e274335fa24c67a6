"""Scores rows with all that a run's journal has added to it."""

from collections.abc import Sequence

import numpy as np

from gmtctr.batches.loader import Loader
from gmtctr.data.new_rows import impressions_of
from gmtctr.graph.store.graph import GraphView
from gmtctr.graph.visibility import Visibility
from gmtctr.io.chunks import numbered
from gmtctr.io.table import Table
from gmtctr.live.changes import Change
from gmtctr.live.dataset import Delta, LiveData
from gmtctr.live.graph import LiveGraph
from gmtctr.live.journal import Journal
from gmtctr.live.lists import NoRoomError
from gmtctr.live.merging import Base
from gmtctr.runs.fitted import load_fitted, score_rows
from gmtctr.runs.folder import Run
from gmtctr.runs.setup import Setup


class _State:
    """A base and the changes since. With none, it reads the stored files and can take none."""

    def __init__(
        self, base: Base, changes: Sequence[Change], setup: Setup, rule: Visibility, room: int
    ) -> None:
        dataset, graph, self.newest = base.dataset, base.graph, base.newest
        self.data, self._graph = None, None
        if changes:
            self.data = LiveData(dataset, base.merged, room)
            delta, dataset = self.data.add(changes), self.data.view
            if graph:
                self._graph = LiveGraph(graph, self.data, setup.graph, room)
                graph = self._graph.view
            self._follow(delta)
        view = GraphView(graph, setup.graph, rule) if graph else None
        self.loader = Loader(dataset, view, setup.reads(), setup.seed)

    def add(self, changes: Sequence[Change]) -> None:
        assert self.data
        self._follow(self.data.add(changes))

    def _follow(self, delta: Delta) -> None:
        if self._graph:
            self._graph.follow(delta)
        if delta.events:
            self.newest = max(self.newest, int(delta.events.time.max()))


class Current:
    """Not for several threads at once. `own` is the run with no journal."""

    def __init__(
        self, run: Run, setup: Setup, visibility: Visibility, own: Base, journal: Journal
    ) -> None:
        self._setup, self._visibility, self._own = setup, visibility, own
        self._state: _State | None = None
        self._seen, self._room = (0, 0), 1
        self._scorer = load_fitted(run.folder, setup.model, self.catch_up(journal).inputs)

    def score(self, table: Table) -> np.ndarray:
        assert self._state
        loader = self._state.loader
        rows = impressions_of(table, loader.dataset, newest=self._state.newest)
        return score_rows(self._scorer, loader, rows, numbered(len(rows)))

    def catch_up(self, journal: Journal) -> Loader:
        """Apply what this or another process has written since the last call."""
        while True:
            try:
                return self._advance(journal).loader
            except NoRoomError:
                self._room *= 2

    def _advance(self, journal: Journal) -> _State:
        with journal.reading() as (last, merged):
            if self._state and (last, merged) == self._seen:
                return self._state
            # Until it is whole again there is no state, so that a failure leaves none half changed.
            state, self._state = self._state, None
            if merged != self._seen[1]:
                state, self._seen, self._room = None, (0, merged), 1
            base = None if state and state.data else self._own.or_merged(journal, merged)
        parts = journal.between(base.last if base else self._seen[0], last)
        if base:
            self._room = max(self._room, (last - base.last) // (len(base.dataset.log) // 8 + 1000))
            state = _State(base, next(parts, []), self._setup, self._visibility, self._room)
        assert state
        for changes in parts:
            state.add(changes)
        self._state, self._seen = state, (last, merged)
        return state
