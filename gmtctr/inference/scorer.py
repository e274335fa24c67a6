"""The one way to score rows with a finished run, and to add rows to it."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import monotonic
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from gmtctr.batches.loader import Loader
from gmtctr.data.building.examples import drop_rows
from gmtctr.data.codecs.times import parse_time
from gmtctr.data.dataset import Impressions
from gmtctr.data.labels.events import other_events
from gmtctr.data.new_rows import impressions_of, read_new_rows
from gmtctr.errors import InputError
from gmtctr.inference.pages import PageFinder
from gmtctr.inference.unknowns import Unknowns
from gmtctr.io.chunks import numbered
from gmtctr.io.reader import open_reader
from gmtctr.io.table import Table
from gmtctr.live.changes import entity_columns, event_columns, read_entities, read_events
from gmtctr.live.follower import Follower, LiveState
from gmtctr.live.journal import Added, Journal
from gmtctr.live.merging import is_due, merge
from gmtctr.live.snapshot import Snapshot
from gmtctr.runs.fitted import FittedModel, load_fitted, score_rows
from gmtctr.runs.folder import Run

log = logging.getLogger(__name__)

Source = str | Path | pd.DataFrame
_RETRY = 600  # seconds from a failed merge to the next


class Scorer:
    """A run with its model and its journal. It is not for several threads at once.

    `visibility`, `delay` and `encoding` replace the run's own. `until` hides every edge from that
    time on, whenever it is added.
    """

    def __init__(
        self,
        folder: Path,
        visibility: str | None = None,
        delay: str | None = None,
        until: object = None,
        encoding: str | None = None,
    ) -> None:
        self.run = Run.open(folder)
        self.mapped = self.run.mapped_files()
        self.setup = self.run.setup(visibility=visibility, delay=delay)
        self.dataset = self.run.dataset()
        self.encoding = encoding or self.dataset.settings.encoding
        self.visibility = self.setup.visibility_in(self.dataset)
        if until is not None:
            self.visibility = replace(self.visibility, until=self._time_of(until))
        graph = self.run.graph() if self.setup.needs_graph(self.dataset.settings) else None
        self.trained = Snapshot(self.dataset, graph, self.setup.graph)
        self._journal = Journal(self.run.folder, self.run.data_key)
        self._follower = Follower(self.trained, self._journal)
        self._model: FittedModel | None = None
        self._loaders = WeakKeyDictionary[Snapshot | LiveState, Loader]()
        self._find_pages = PageFinder(self.dataset) if self.setup.reads().page else None
        self.unknowns = Unknowns()
        self._warned, self._next_merge = graph is None, monotonic()

    def close(self) -> None:
        self._journal.close()

    def rehearse(self, until: object) -> None:
        """End the log before `until`, and from now on keep additions in memory only."""
        limit, stored = self._time_of(until), self._journal
        self._journal = stored.rehearsal(limit)
        self._follower = Follower(self.trained.ended(limit), self._journal)
        stored.close()

    def _time_of(self, until: object) -> int:
        if not self.dataset.settings.timed:
            raise InputError("until= needs a run on a timed log.")
        with open_reader({}) as reader:
            return parse_time(reader.connection, str(until), "until", self.dataset.clock)

    def model_on(self, state: Snapshot | LiveState) -> tuple[FittedModel, Loader]:
        """The run's model, and a loader that fills its batches from `state`."""
        if state not in self._loaders:
            self._loaders[state] = self.setup.loader(state.dataset, state.graph, self.visibility)
        loader = self._loaders[state]
        self._model = self._model or load_fitted(self.run.folder, self.setup, loader)
        return self._model, loader

    def catch_up(self) -> LiveState:
        """The data set and graph with all that any process has added to the journal."""
        return self._follower.catch_up()

    def snapshot(self) -> Snapshot:
        """Like `catch_up`, in stored form, which has the IDs of all nodes."""
        with self._journal.reading() as (last, merged):
            base = self.trained.or_merged(self._journal, merged)
        return base.with_journal(self._journal, last)

    def score(self, table: Table, one_page: bool = False) -> np.ndarray:
        """The probabilities, as (rows, targets). With `one_page`, the rows are shown together.

        A line that is another kind of event gets NaN. On its page, it would give a label away.
        """
        if not (shown := self.are_impressions(table)).all():
            scores = np.full((len(table), len(self.dataset.settings.target_names)), np.nan)
            if shown.any():
                scores[shown] = self.score(table.take(shown), one_page)
            return scores
        state = self.catch_up()
        rows = self.paged(
            impressions_of(table, state.dataset, newest=state.newest), table, one_page
        )
        self.unknowns.check(state.dataset, rows, table)
        return score_rows(*self.model_on(state), rows, numbered(len(rows)))

    def are_impressions(self, table: Table) -> np.ndarray:
        return ~other_events(table, self.dataset.settings, self.dataset.codecs.events)

    def paged(self, rows: Impressions, table: Table, one_page: bool = False) -> Impressions:
        """The `rows` that were read from `table`, with their pages if the model reads those."""
        return self._find_pages(rows, table, one_page) if self._find_pages else rows

    @contextmanager
    def reading(self, source: Source, also: Sequence[str] = ()) -> Iterator[Table]:
        """Rows in the log's columns. The columns in `also` are required too."""
        data = self.dataset.settings
        with open_reader(data.derive, self.encoding) as reader:
            yield read_new_rows(reader, source, data, list(also))

    def warn_if_untimed(self, table: Table) -> None:
        """A row from the past that lacks its time would see its own click. This warns once."""
        data = self.dataset.settings
        if not self._warned and data.time and data.timed and data.time not in table:
            self._warned = True
            log.warning(f"The input has no '{data.time}', so its rows come after the whole log.")

    def columns_to_add(self, kind: str | None) -> tuple[list[str], list[str]]:
        """The columns that `add` needs, and the others that it reads."""
        data, mode = self.dataset.settings, self.visibility.mode
        if mode == "untimed":
            remedy = "data.split.random=false" if data.time else "data.time=COLUMN"
            raise InputError(f"Nothing can be added to an untimed run. Train it with {remedy}.")
        if mode == "frozen":
            raise InputError("Nothing can be added to a frozen run. Give visibility=rolling.")
        return event_columns(data) if kind is None else entity_columns(self.dataset, kind)

    def add(self, table: Table, kind: str | None) -> Added:
        """Write events to the journal; or, given their node type `kind`, entities."""
        if kind is not None:
            return self._journal.append(read_entities(table, self.dataset, kind), table.where)
        kept = drop_rows(table, self.dataset.settings, repeats=False)[0]
        result = self._journal.append(read_events(kept, self.dataset), kept.where)
        return replace(result, dropped=len(table) - len(kept))

    def merge_is_due(self) -> bool:
        return monotonic() >= self._next_merge and is_due(self._journal, len(self.dataset.log))

    def merge(self) -> None:
        """Another thread may score meanwhile. A failure only warns, as the rows are stored."""
        try:
            merge(self.run, self.trained)
        except (OSError, InputError) as error:
            self._next_merge = monotonic() + _RETRY
            log.warning(f"The journal could not be merged: {error}")
