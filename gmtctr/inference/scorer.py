"""The one way to score rows with a finished run."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from threading import Lock
from time import monotonic
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import torch
from duckdb import DuckDBPyConnection as Connection

from gmtctr.batches.loader import Loader
from gmtctr.data.codecs.times import parse_time
from gmtctr.data.dataset import Impressions
from gmtctr.data.labels.events import other_events
from gmtctr.data.new_rows import impressions_of, read_new_rows
from gmtctr.data.row_columns import columns_of
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError
from gmtctr.graph.store.build import build_graph
from gmtctr.graph.store.graph import Graph
from gmtctr.inference.pages import PageFinder
from gmtctr.inference.requests import RankRequest, RequestReader
from gmtctr.inference.unknowns import Unknowns
from gmtctr.io.chunks import numbered
from gmtctr.io.frames import frame_table
from gmtctr.io.names import plain_name
from gmtctr.io.reader import open_reader
from gmtctr.io.table import Table
from gmtctr.live.feed import EventFeed
from gmtctr.live.follower import Follower
from gmtctr.live.merging import Compactor
from gmtctr.live.skew import Horizon, Skew
from gmtctr.live.snapshot import Snapshot
from gmtctr.live.state import LiveState
from gmtctr.live.store.location import Address
from gmtctr.nn.devices import find_device
from gmtctr.quota import usable_cores
from gmtctr.runs.fitted import FittedModel, load_fitted, score_rows
from gmtctr.runs.folder import Run
from gmtctr.storage import cached
from gmtctr.storage.mirror import run_at, shown
from gmtctr.storage.objects import StrPath, located

log = logging.getLogger(__name__)

Source = str | Path | pd.DataFrame
_RETRY = 600  # seconds from a failed merge to the next


class Scorer:
    """A run with its model, and the store `events` or else its default one.

    `visibility`, `delay` and `encoding` replace the run's own. `until` hides every edge from that
    time on, whenever it is added. `create` allows a new store. A network scores on `device`.

    Threads may share it to score, to add rows and to merge them.
    """

    def __init__(
        self,
        folder: StrPath,
        visibility: str | None = None,
        delay: str | None = None,
        until: object = None,
        encoding: str | None = None,
        *,
        events: Address | None = None,
        skew: str | None = None,
        create: bool = False,
        device: str | None = None,
    ) -> None:
        self._device = find_device(device or "cpu")
        if torch.get_num_threads() > usable_cores():  # PyTorch knows of no container's quota.
            torch.set_num_threads(usable_cores())
        # A link may be repointed while the run is open, and its journal must not follow.
        folder = run_at(folder)
        self.run = Run.open(folder.resolve() if folder.exists() else folder)
        self.arguments: dict[str, Any] = {  # that open it again, on any machine
            "folder": shown(self.run.folder),
            "events": events if events is None or ":/" in str(events) else located(events),
            **{"visibility": visibility, "delay": delay, "until": until, "encoding": encoding},
            **{"skew": skew, "device": device},
        }
        self.mapped = self.run.mapped_files()
        self.setup = self.run.setup(visibility=visibility, delay=delay)
        self.dataset = self.run.dataset()
        self.columns = columns_of(self.dataset.settings)
        self.encoding = encoding or self.dataset.settings.encoding
        self.visibility = self.setup.visibility_in(self.dataset)
        if until is not None:
            self.visibility = replace(self.visibility, until=self._time_of(until))
        graph = self.run.graph() if self.setup.needs_graph(self.dataset.settings) else None
        self.skew = Skew(self.dataset, skew)
        self.feed = feed = EventFeed(self.run, self.dataset, events, create)
        self.trained = Snapshot(self.dataset, graph, self.setup.graph, feed.start, feed.index.rows)
        self._follow(self.trained)
        self._model: FittedModel | None = None
        self._loaders = WeakKeyDictionary[Snapshot | LiveState, Loader]()
        self._find_pages = PageFinder(self.dataset) if self.setup.reads().page else None
        self.unknowns, self._building = Unknowns(), Lock()
        self._read = RequestReader(self.unknowns)
        self._warned, self._next_merge = graph is None, monotonic()

    @classmethod
    def for_requests(cls, folder: Path, until: object = None, **options: Any) -> Self:
        """A scorer that has loaded its model and its events, and may make a store.

        With `until`, it rehearses: the log ends before that time, and additions stay in memory.
        """
        scorer = cls(folder, create=until is None, **options)
        try:
            if until is not None:
                scorer.feed.rehearse(limit := scorer._time_of(until))
                scorer._follow(scorer.trained.ended(limit))
            with scorer.follower.state() as state, scorer.feed.reader.connection():
                scorer.model_on(state)  # so that a damaged run is refused here
        except BaseException:
            scorer.close()
            raise
        return scorer

    def close(self) -> None:
        self.follower.close()
        self.feed.close()

    def _follow(self, start: Snapshot) -> None:
        self._start, self._merges = start, Compactor(start, self.feed, self.run.id)
        self.follower = Follower(self.feed, self._merges, self.skew)

    def need_graph(self) -> None:
        """A run whose model reads no history has no graph, so one is built from its data."""

        def build(folder: Path) -> None:
            build_graph(self.dataset, self.setup.graph, folder).save(folder)

        if len(self.dataset.settings.roots) < 2:
            raise InputError("Recommending needs a run with data.user and data.item.")
        with self._building:
            if self.trained.graph:
                return
            graph = Graph.load(cached("graphs", self.run.id, build, __file__, self.run.access))
            trained, old, end = replace(self.trained, graph=graph), self.follower, self._start.end
            merges = Compactor(
                trained if end == LATEST else trained.ended(end), self.feed, "graph" + self.run.id
            )
            follower = Follower(self.feed, merges, self.skew)
            follower.listener, follower.in_background = old.listener, old.in_background
            self.trained, self._merges, self.follower = trained, merges, follower
            old.close()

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
        self._model = self._model or load_fitted(self.run.folder, self.setup, loader, self._device)
        return self._model, loader

    def snapshot(self) -> Snapshot:
        """The data set and graph with all changes, in the stored form, which has all IDs."""
        head = self.feed.store.head()
        return self._merges.base(head).with_changes(self.feed, head.last)

    def score(self, table: Table) -> np.ndarray:
        """The probabilities, as (rows, targets).

        A line that is another kind of event gets NaN. On its page, it would give a label away.
        """
        if not (shown := self.are_impressions(table)).all():
            scores = np.full((len(table), len(self.dataset.settings.target_names)), np.nan)
            if shown.any():
                scores[shown] = self.score(table.take(shown))
            return scores
        with self.follower.state() as state:
            rows = impressions_of(table, state.dataset, newest=state.newest)
            self.unknowns.check(state.dataset, rows, table.text)
            return score_rows(*self.model_on(state), self.paged(rows, table), numbered(len(rows)))

    def score_requests(self, requests: Sequence[RankRequest]) -> list[np.ndarray]:
        """Like `score` for each request, whose candidates make one page."""
        with self.request() as sql, self.follower.state() as state:
            pages = [self.paged(self._read(request, state, sql)) for request in requests]
            rows, ends = Impressions.of_pages(pages), accumulate(map(len, pages), initial=0)
            scores = score_rows(*self.model_on(state), rows, np.arange(len(rows)))
            return [scores[start:end] for start, end in pairwise(ends)]

    def check_files(self) -> None:
        self.mapped.check(quickly=True)

    @contextmanager
    def request(self) -> Iterator[Connection]:
        """Goes around the scoring of rows in memory, which then see what others have added."""
        with self.feed.reader.connection() as sql:
            self.check_files()
            self.follower.refresh()
            yield sql

    def score_frame(self, rows: pd.DataFrame) -> np.ndarray:
        with self.request() as sql:
            table = self._frame_table(sql, rows)
            # Rows that have a label are from the past.
            if {*map(plain_name, self.columns.labels)} & {plain_name(str(n)) for n in rows.columns}:
                self.warn_if_untimed(table)
            return self.score(table)

    def slices(self, rows: pd.DataFrame, size: int) -> list[np.ndarray]:
        """The places of about `size` rows at a time. The rows of a page stay together, in order."""
        page = np.arange(len(rows))
        if self.dataset.settings.page or self._find_pages:
            with self.request() as sql, self.follower.state() as state:
                table = self._frame_table(sql, rows)
                table = table.take(shown := self.are_impressions(table))
                read = impressions_of(table, state.dataset, newest=state.newest)
                if (found := self.paged(read, table).page) is not None:
                    page[shown] = -1 - found
        order = np.argsort(page, kind="stable")
        starts = np.flatnonzero(np.diff(page[order], prepend=len(rows)))
        cuts = starts[np.diff(starts // size, prepend=0) > 0]
        return [np.sort(piece) for piece in np.split(order, cuts)]

    def _frame_table(self, sql: Connection, rows: pd.DataFrame) -> Table:
        data = self.dataset.settings
        others = filter(None, (data.time if data.timed else None, data.page, data.event))
        return frame_table(sql, rows, data.derive, data.scored_columns, list(others))

    def are_impressions(self, table: Table) -> np.ndarray:
        return ~other_events(table, self.dataset.settings, self.dataset.codecs.events)

    def paged(self, rows: Impressions, table: Table | None = None) -> Impressions:
        """The `rows` with their pages, if the model reads those. With no `table`, they make one."""
        return self._find_pages(rows, table) if self._find_pages else rows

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

    def horizon(self) -> Horizon:
        """The time from which new events are refused."""
        if not self.skew.needs_newest:
            return self.skew.horizon()
        with self.follower.state() as state:
            return self.skew.horizon(state.newest)

    def merge_if_due(self) -> None:
        """Other threads go on meanwhile. A failure only warns, as the rows are stored."""
        try:
            if monotonic() >= self._next_merge and self._merges.is_due(self.follower.head):
                self._merges.merge()
        except (OSError, InputError) as error:
            self._next_merge = monotonic() + _RETRY
            log.warning(f"The added rows could not be merged: {error}")
