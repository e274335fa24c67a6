"""Adds the rows of a table to a run's journal."""

import logging
from contextlib import closing
from dataclasses import replace
from time import monotonic

import pandas as pd

from gmtctr.data.new_rows import read_new_rows
from gmtctr.errors import InputError
from gmtctr.inference.scorer import Scorer, Source
from gmtctr.io.frames import frame_table
from gmtctr.io.reader import find_files, open_reader
from gmtctr.io.table import Table
from gmtctr.live.changes import entity_columns, event_columns, kept_rows, read_entities, read_events
from gmtctr.live.journal import Added, Journal
from gmtctr.live.merging import Base, is_due, merge

log = logging.getLogger(__name__)

_RETRY = 600  # seconds from a failed merge to the next


class Adder:
    """`kind` is the node type of an entity table, or None for events."""

    def __init__(self, loaded: Scorer, journal: Journal) -> None:
        self._loaded, self._dataset, self._journal = loaded, loaded.dataset, journal
        self._next_merge = monotonic()

    def columns(self, kind: str | None) -> tuple[list[str], list[str]]:
        """Those that the rows need, and the others that are read."""
        data, mode = self._dataset.settings, self._loaded.visibility.mode
        if mode == "untimed":
            remedy = "data.split.random=false" if data.time else "data.time=COLUMN"
            raise InputError(f"Nothing can be added to an untimed run. Train it with {remedy}.")
        if mode == "frozen":
            raise InputError("Nothing can be added to a frozen run. Give visibility=rolling.")
        return event_columns(data) if kind is None else entity_columns(self._dataset, kind)

    def add(self, table: Table, kind: str | None) -> Added:
        if kind is not None:
            return self._journal.append(read_entities(table, self._dataset, kind), table.where)
        kept = kept_rows(table, self._dataset.settings)
        result = self._journal.append(read_events(kept, self._dataset), kept.where)
        return replace(result, dropped=len(table) - len(kept))

    def add_file(self, source: Source, kind: str | None) -> Added:
        (needed, others), data = self.columns(kind), self._dataset.settings
        with open_reader(data.derive, self._loaded.encoding) as reader:
            if isinstance(source, pd.DataFrame):
                return self.add(
                    frame_table(reader.connection, source, data.derive, needed, others), kind
                )
            if kind is None:
                table = read_new_rows(reader, source, data, needed)
                for name in (name for name in data.outcomes if name not in table):
                    log.warning(f"The input has no '{name}', so its events have no such outcome.")
                return self.add(table, kind)
            settings = data.tables[kind].model_copy(update={"separator": None})
            return self.add(reader.read(find_files(str(source)), settings, needed), kind)

    def merge_is_due(self) -> bool:
        return monotonic() >= self._next_merge and is_due(self._journal, len(self._dataset.log))

    def merge(self) -> None:
        """The rows are stored already, so a failure here is not theirs."""
        loaded = self._loaded
        try:
            merge(loaded.run, Base.of_run(loaded.dataset, loaded.graph), loaded.setup.graph)
        except (OSError, InputError) as error:
            self._next_merge = monotonic() + _RETRY
            log.warning(f"The journal could not be merged: {error}")


def update_run(loaded: Scorer, source: Source, kind: str | None) -> Added:
    with closing(Journal(loaded.run.folder, loaded.run.data_key)) as journal:
        adder = Adder(loaded, journal)
        result = adder.add_file(source, kind)
        if adder.merge_is_due():
            adder.merge()
        return result
