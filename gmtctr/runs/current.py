"""Scores rows with all that a run's journal has added to it."""

from contextlib import suppress

import numpy as np

from gmtctr.batches.loader import Loader
from gmtctr.data.chunks import numbered
from gmtctr.data.later import impressions_of
from gmtctr.data.lists import NoRoomError
from gmtctr.data.live import LiveData
from gmtctr.data.table import Table
from gmtctr.graph.graph import GraphView
from gmtctr.graph.visibility import Visibility
from gmtctr.runs.folder import Run
from gmtctr.runs.journal import Journal
from gmtctr.runs.merging import Base, rebuilt
from gmtctr.runs.scorers import load_scorer, score_rows
from gmtctr.runs.setup import Setup


class Current:
    """Not for several threads at once. `own` is the run with no journal."""

    def __init__(
        self, run: Run, setup: Setup, visibility: Visibility, own: Base, journal: Journal
    ) -> None:
        self._setup, self._visibility, self._own = setup, visibility, own
        self._seen = (-1, -1)
        self.catch_up(journal)
        self._scorer = load_scorer(run.folder, setup.model, self._loader.inputs)

    def score(self, table: Table) -> np.ndarray:
        rows = impressions_of(table, self._loader.dataset, newest=self._newest)
        return score_rows(self._scorer, self._loader, rows, numbered(len(rows)))

    def catch_up(self, journal: Journal) -> None:
        with journal.reading() as now:
            if now == self._seen:
                return
            base = self._own.or_merged(journal, now[1])
            changes = journal.between(base.last, now[0])
        dataset, graph, log, room = base.dataset, base.graph, base.dataset.log, 1
        while changes:
            with suppress(NoRoomError):
                data = LiveData(base.dataset, base.merged, room := 2 * room)
                dataset, _ = data.settled(data.add(changes))
                graph = graph and rebuilt(dataset, graph, self._setup.graph).read_only()
                log = dataset.log
                break
        self._newest = int(
            log.time.max(where=log.is_edge | (not dataset.settings.timed), initial=log.time[0])
        )
        view = GraphView(graph, self._setup.graph, self._visibility) if graph else None
        self._loader = Loader(dataset, view, self._setup.reads(), self._setup.seed)
        self._seen = now
