"""Scores raw rows from a run folder alone."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import TEST, Dataset, Impressions
from gmtctr.data.later import continued, impressions_of, read_later
from gmtctr.data.prepare import drop_rows
from gmtctr.data.reader import open_reader
from gmtctr.data.times import parse_time
from gmtctr.errors import InputError
from gmtctr.graph.build import build_graph
from gmtctr.graph.graph import Graph, GraphView
from gmtctr.runs.assessment import assess
from gmtctr.runs.folder import Run
from gmtctr.runs.scorers import load_scorer, score_rows

Source = str | Path | pd.DataFrame


class Predictor:
    """The arguments that are given replace the run's own."""

    def __init__(
        self,
        folder: Path,
        visibility: str | None = None,
        delay: str | None = None,
        until: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self._run = Run.open(folder)
        self._setup = self._run.setup(visibility=visibility, delay=delay)
        self.dataset = self._run.dataset()
        self._encoding = encoding or self.dataset.settings.encoding
        self._visibility = self._setup.visibility_in(self.dataset)
        if until is not None:
            if not self.dataset.settings.timed:
                raise InputError("until= needs a run on a timed log.")
            with open_reader({}) as reader:
                limit = parse_time(reader.connection, until, "until", self.dataset.clock)
            self._visibility = replace(self._visibility, until=limit)
        self._graph = self._run.graph() if self._setup.reads().graph else None

    def predict(self, source: Source) -> tuple[pa.Table, np.ndarray]:
        """The rows as they were given, and their scores."""
        data = self.dataset.settings
        with open_reader(data.derive, self._encoding) as reader:
            table = read_later(reader, source, data, [])
            given, rows = table.to_arrow(), impressions_of(table, self.dataset)
        return given, self._score(self.dataset, self._graph, rows, np.arange(len(rows)))

    def evaluate(self, source: Source | None = None) -> dict[str, Any]:
        """The figures for the run's test rows, which are stored, or for a labelled file."""
        dataset, graph, data = self.dataset, self._graph, self.dataset.settings
        log, notes = dataset.log, list[str]()
        if source is not None:
            if not data.label:
                raise InputError(
                    "This run has no data.label, so only its own test rows have labels."
                )
            with open_reader(data.derive, self._encoding) as reader:
                table = read_later(reader, source, data, [data.label, *data.drop])
                table, notes = drop_rows(table, data)
                dataset, log = continued(dataset, table)
            if graph:
                recipe = self._setup.graph.model_copy(update={"relations": graph.relations})
                graph = build_graph(dataset, recipe)
        rows = log.rows_of(TEST)
        figures = assess(dataset, log, rows, self._score(dataset, graph, log, rows))
        figures |= {
            "visibility": self._visibility.mode,
            "delay": self._setup.delay,
            "sampled_negatives": data.label is None,
            "notes": notes,
        }
        if source is None and graph:
            try:
                self._run.store_evaluation(figures)
            except OSError as error:
                notes.append(f"These figures are not stored for reports: {error}")
        return figures

    def _score(
        self, dataset: Dataset, graph: Graph | None, table: Impressions, rows: np.ndarray
    ) -> np.ndarray:
        setup = self._setup
        view = GraphView(graph, setup.graph, self._visibility) if graph else None
        loader = Loader(dataset, view, setup.reads(), setup.seed)
        scorer = load_scorer(self._run.folder, setup.model, loader.inputs)
        return score_rows(scorer, loader, table, rows)
