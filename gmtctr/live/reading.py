"""Turns stored rows into changes, as one run reads them."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any, NoReturn, TypeVar

import numpy as np
from duckdb import DuckDBPyConnection as Connection

from gmtctr.data.building.examples import drop_rows
from gmtctr.data.dataset import Dataset
from gmtctr.errors import InputError
from gmtctr.io.frames import cell_table, source_of
from gmtctr.io.names import plain_name
from gmtctr.io.reader import open_reader
from gmtctr.io.table import Origin, Table
from gmtctr.live.changes import Change, columns_to_add, read_changes
from gmtctr.live.store.ledger import Row

log = logging.getLogger(__name__)

Result = TypeVar("Result")


class _BadRowsError(InputError):
    rows: np.ndarray


class _StoredTable(Table):
    """Its refusal tells which rows are at fault, so that the others can be read."""

    def refuse(self, bad: np.ndarray, column: str, problem: str) -> NoReturn:
        try:
            super().refuse(bad, column, problem)
        except InputError as error:
            refusal = _BadRowsError(str(error))
        refusal.rows = self.positions[bad]
        raise refusal


class RowReader:
    """Threads may share it. A row that another run wrote and this one cannot read is left out."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self._resources, self._lock = dataset, ExitStack(), Lock()
        self._first: Connection | None = None
        self._idle: list[Connection] = []
        self._warned: set[tuple[str | None, tuple[str, ...]]] = set()

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """One that no other thread is using, for tables of rows in memory."""
        with self._lock:
            if not self._first:
                self._first = self._resources.enter_context(open_reader({})).connection
                self._first.execute("SET threads = 1")  # quicker, for a few rows
            if not self._idle:
                self._idle.append(self._first.cursor().execute("SET TimeZone = 'UTC'"))
            sql = self._idle.pop()
        try:
            yield sql
        finally:
            self._idle.append(sql)

    def read(self, rows: Sequence[Row], drop: bool = False) -> list[Change | None]:
        """With `drop`, the rows that data.drop leaves out are None too."""

        def parse(kind: str | None, table: Table) -> dict[int, Change]:
            kept = table
            if drop and not kind:
                kept = drop_rows(table, self.dataset.settings, repeats=False)[0]
            found = read_changes(kept, self.dataset, kind, keep_given=False)
            return dict(zip(kept.positions.tolist(), found, strict=True))

        changes = [
            Change(row.entity, row.key, json.loads(row.parsed), {}, row.origin)
            if row.parsed
            else None
            for row in rows
        ]
        given = [place for place, row in enumerate(rows) if not row.parsed]
        for _, places, found in self.tables([rows[place] for place in given], parse):
            for position, change in found.items():
                row = rows[place := given[places[position]]]
                changes[place] = change._replace(key=row.key, origin=row.origin)
        return changes

    def tables(
        self, rows: Sequence[Row], use: Callable[[str | None, Table], Result]
    ) -> Iterator[tuple[str | None, list[int], Result]]:
        """A kind, the places of some rows, and what `use` makes of those that it does not refuse.

        The rows of a table have the same columns: an absent target differs from an empty one.
        """
        alike = defaultdict[tuple[str | None, tuple[str, ...]], dict[int, dict[str, Any]]](dict)
        for place, row in enumerate(rows):
            cells = row.cells
            alike[row.entity, tuple(cells)][place] = cells
        for (kind, columns), records in alike.items():
            while places := list(records):
                try:
                    with self.connection() as sql:
                        result = use(kind, self._table(sql, kind, list(records.values())))
                except InputError as error:
                    self._warn(kind, columns, error)
                    bad = error.rows if isinstance(error, _BadRowsError) else range(len(places))
                    for position in bad:
                        del records[places[position]]
                else:
                    yield kind, places, result
                    break

    def _table(self, sql: Connection, kind: str | None, records: list[dict[str, Any]]) -> Table:
        """A field that the writer's run did not have is empty."""
        data, (needed, others) = self.dataset.settings, columns_to_add(self.dataset, kind)
        columns = {plain_name(name): [record[name] for record in records] for name in records[0]}
        for name in needed[1:] if kind in data.tables else () if kind else data.context:
            if plain_name(name) not in columns:
                columns.setdefault(plain_name(source_of(name, data.derive)), [None] * len(records))
        origin = Origin("a stored addition", len(records))
        table = cell_table(sql, origin, columns.items(), data.derive, needed, others)
        return _StoredTable(**vars(table))

    def _warn(self, kind: str | None, columns: tuple[str, ...], error: InputError) -> None:
        if (kind, columns) not in self._warned:
            self._warned.add((kind, columns))
            what = f"rows of '{kind}'" if kind else "events"
            log.warning(f"Warning: this run leaves out stored {what} that it cannot read. {error}")
