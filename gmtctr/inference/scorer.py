"""A run with its model and graph, for the commands that read whole files."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gmtctr.batches.loader import Loader
from gmtctr.data.building.examples import drop_rows
from gmtctr.data.codecs.times import parse_time
from gmtctr.data.dataset import TEST, Dataset, Impressions
from gmtctr.data.new_rows import continued, read_new_rows, untimed_overlap
from gmtctr.errors import InputError
from gmtctr.graph.store.graph import Graph, GraphView
from gmtctr.inference.assessment import assess
from gmtctr.inference.current import Current
from gmtctr.io.reader import open_reader
from gmtctr.io.table import Table
from gmtctr.live.journal import Journal
from gmtctr.live.merging import Base, rebuilt
from gmtctr.runs.fitted import FittedModel, load_fitted, score_rows
from gmtctr.runs.folder import Run

Source = str | Path | pd.DataFrame


class Scorer:
    """The arguments that are given replace the run's own."""

    def __init__(
        self,
        folder: Path,
        visibility: str | None = None,
        delay: str | None = None,
        until: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self.run = Run.open(folder)
        self.setup = self.run.setup(visibility=visibility, delay=delay)
        self.dataset = self.run.dataset()
        self.encoding = encoding or self.dataset.settings.encoding
        self.visibility = self.setup.visibility_in(self.dataset)
        if until is not None:
            self.visibility = replace(self.visibility, until=self.time_of(until))
        self.graph = self.run.graph() if self.setup.reads().graph else None

    def time_of(self, until: object) -> int:
        if not self.dataset.settings.timed:
            raise InputError("until= needs a run on a timed log.")
        with open_reader({}) as reader:
            return parse_time(reader.connection, str(until), "until", self.dataset.clock)

    @contextmanager
    def reading(self, source: Source, also: Sequence[str] = ()) -> Iterator[Table]:
        """Rows in the log's columns. Those in `also` are required too."""
        data = self.dataset.settings
        with open_reader(data.derive, self.encoding) as reader:
            yield read_new_rows(reader, source, data, list(also))

    @contextmanager
    def to_score(self, source: Source) -> Iterator[Table]:
        with self.reading(source) as table:
            data = self.dataset.settings
            if self.graph and data.time and data.timed and data.time not in table:
                logging.getLogger(__name__).warning(
                    f"The input has no '{data.time}', so its rows come after the whole log."
                )
            yield table

    def predict(self, source: Source) -> tuple[pa.Table, np.ndarray]:
        """The rows as they were given, and their scores."""
        with self.to_score(source) as table:
            return table.to_arrow(), self.score(table)

    def score(self, table: Table) -> np.ndarray:
        """Unlike `evaluate` and `model`, this sees the journal."""
        return self._current.score(table)

    @cached_property
    def _current(self) -> Current:
        with closing(Journal(self.run.folder, self.run.data_key)) as journal:
            own = Base.of_run(self.dataset, self.graph)
            return Current(self.run, self.setup, self.visibility, own, journal)

    def evaluate(self, source: Source | None = None) -> dict[str, Any]:
        """The figures for the run's test rows, which are stored, or for a labelled file."""
        dataset, graph, data = self.dataset, self.graph, self.dataset.settings
        log, notes = dataset.log, list[str]()
        if source is None:
            self.need_test_rows()
        else:
            if not data.label:
                raise InputError(
                    "This run has no data.label, so only its own test rows have labels."
                )
            time = [data.time] if data.time and data.timed else []
            with self.reading(source, [data.label, *time, *data.drop]) as table:
                table, notes = drop_rows(table, data)
                dataset, log = continued(dataset, table)
            notes += untimed_overlap(dataset, log)
            if not data.split.hold_out and data.timed and (seen := (~log.is_edge).sum()):
                notes.append(
                    f"Warning: {seen:,} rows are no later than the rows that the model was "
                    "trained on. If they are among those, these figures are too good."
                )
            if graph:
                graph = rebuilt(dataset, graph, self.setup.graph).read_only()
        rows = log.rows_of(TEST)
        figures = assess(dataset, log, rows, self._score(dataset, graph, log, rows))
        figures |= {
            "visibility": self.visibility.mode,
            "delay": self.setup.delay,
            "sampled_negatives": data.label is None,
            "notes": notes,
        }
        if source is None and graph:
            try:
                self.run.store_evaluation(figures)
            except OSError as error:
                notes.append(f"These figures are not stored for reports: {error}")
        return figures

    def need_test_rows(self) -> None:
        if not self.run.has_predictions:
            raise InputError(
                f"{self.run.folder} was trained on all rows, so it has no test rows. "
                "Add input=FILE, with later ones."
            )

    def _score(
        self, dataset: Dataset, graph: Graph | None, table: Impressions, rows: np.ndarray
    ) -> np.ndarray:
        return score_rows(*self.model(dataset, graph), table, rows)

    def model(self, dataset: Dataset, graph: Graph | None) -> tuple[FittedModel, Loader]:
        setup = self.setup
        view = GraphView(graph, setup.graph, self.visibility) if graph else None
        loader = Loader(dataset, view, setup.reads(), setup.seed)
        return load_fitted(self.run.folder, setup.model, loader.inputs), loader
