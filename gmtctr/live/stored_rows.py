"""Turns a table into the cells that a store keeps, and those into `Rows` as one run reads them."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from threading import Lock
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection

from gmtctr.data.building.examples import drop_rows
from gmtctr.data.codecs.texts import TextCodec
from gmtctr.data.content.text_model import VECTORS, stored_vectors, vector_key, vector_text
from gmtctr.data.dataset import Dataset
from gmtctr.data.identity import are_forgotten, identities, text_hashes
from gmtctr.data.row_columns import columns_to_add, feature_columns, id_columns, number_columns
from gmtctr.data.rows import Rows, decode_rows
from gmtctr.data.schema import ITEM, USER
from gmtctr.errors import InputError, RowsError
from gmtctr.io.cells import LIST_MARK, TEXT, as_fractions
from gmtctr.io.frames import cell_table, source_of
from gmtctr.io.names import by_plain_name, plain_name
from gmtctr.io.reader import open_reader
from gmtctr.io.table import Origin, Table
from gmtctr.live.store.tables import Change

log = logging.getLogger(__name__)

Result = TypeVar("Result")


def given_cells(table: Table, dataset: Dataset, kind: str | None) -> list[str]:
    """Each row's cells as JSON: text; or a fraction or a list, where text could mislead."""
    data, held = dataset.settings, set(map(plain_name, table.columns))
    named = [name for group in columns_to_add(dataset, kind) for name in group if name in table]
    numeric, cells = number_columns(dataset, kind), dict[str, list[Any]]()
    for name in dict.fromkeys(
        n if plain_name(n) in held else source_of(n, data.derive) for n in named
    ):
        mark, texts = data.list_separator(name), table.text(name).to_pylist()
        cells[name] = [
            text.split(LIST_MARK)
            if LIST_MARK in text and mark in text
            else text.replace(LIST_MARK, mark)
            for text in texts
        ]
        if name in numeric and any("." in text for text in texts):
            numbers = table.typed(name, as_fractions, np.nan)[1]
            for row in np.flatnonzero(np.isfinite(numbers) & (numbers != np.floor(numbers))):
                cells[name][row] = float(numbers[row])
    if any(vectors := _text_vectors(table, dataset, kind)):
        cells[VECTORS] = vectors
    rows = zip(*cells.values(), strict=True)
    return [json.dumps(dict(zip(cells, row, strict=True))) for row in rows]


def _text_vectors(table: Table, dataset: Dataset, kind: str | None) -> list[dict[str, str]]:
    """For each row, what a text model makes of its texts, so that readers need not load it."""
    found = [dict[str, str]() for _ in range(len(table) * bool(dataset.settings.text_model))]
    codecs = dataset.codecs.features.get(kind, {}) if kind else dataset.codecs.context
    for name, codec in codecs.items():
        if isinstance(codec, TextCodec) and codec.model and name in table:
            texts = codec.decode(table, name).text.to_pylist()
            rows = [row for row, text in enumerate(texts) if text]
            vectors = chain(*codec.model.embed([texts[row] for row in rows]))
            for row, vector in zip(rows, vectors, strict=True):
                found[row][vector_key(codec.model.revision, texts[row])] = vector_text(vector)
    return found


def with_keys(rows: Rows, keys: Sequence[str | None]) -> Rows:
    """The rows with their stored "key". Events also get their "name" and their "identity"."""
    rows |= {"key": pa.array(keys, TEXT)}
    if rows.kind:
        return rows
    names = text_hashes(rows["key"], rows[USER], rows[ITEM])
    return rows | {"name": names, "identity": identities(names, rows["event"])}


def of_forgotten_users(rows: Rows, dataset: Dataset, forgotten: Sequence[int]) -> np.ndarray:
    """Which of the rows are those users' events, features or relations."""
    found = np.zeros(len(rows), bool)
    if len(forgotten):
        types = id_columns(dataset, rows.kind).values()
        names = ["source", "target"] if "source" in rows else ["id"] if rows.kind else types
        for name in (name for name, kind in zip(names, types, strict=True) if kind == USER):
            found |= are_forgotten(rows[name], forgotten)
    return found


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
        """A DuckDB connection that no other thread is using, for tables of rows in memory."""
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

    def read(self, changes: Sequence[Change], drop: bool = False) -> list[Rows]:
        """The rows of each kind, in order, and `with_keys`. "place" says which change each is.

        With `drop`, the events that data.drop leaves out are left out.
        """

        def decode(kind: str | None, table: Table) -> Rows:
            if drop and not kind:
                table = drop_rows(table, self.dataset.settings, repeats=False)[0]
            return decode_rows(table, self.dataset, kind) | {"place": table.positions}

        parts = defaultdict[str | None, list[Rows]](list)
        for kind, places, rows in self.tables(changes, decode):
            parts[kind].append(rows | {"place": np.array(places)[rows["place"]]})
        joined = (Rows.joined(pieces) for pieces in parts.values())
        ordered = (rows.take(np.argsort(rows["place"])) for rows in joined if len(rows))
        return [with_keys(rows, [changes[k].key for k in rows["place"]]) for rows in ordered]

    def tables(
        self, changes: Sequence[Change], use: Callable[[str | None, Table], Result]
    ) -> Iterator[tuple[str | None, list[int], Result]]:
        """A kind, the places of some changes, and what `use` makes of them. It may refuse rows.

        The rows of a table have the same columns: an absent target differs from an empty one.
        """
        alike = defaultdict[tuple[str | None, tuple[str, ...]], dict[int, dict[str, Any]]](dict)
        vectors: dict[str, str] = {}
        for place, change in enumerate(changes):
            if change.is_row:
                cells = json.loads(change.given)
                vectors |= cells.pop(VECTORS, {})
                alike[change.entity, tuple(cells)][place] = cells
        for (kind, columns), records in alike.items():
            while places := list(records):
                before = stored_vectors.set(vectors)
                try:
                    with self.connection() as sql:
                        result = use(kind, self._table(sql, kind, list(records.values())))
                except InputError as error:
                    self._warn(kind, columns, error)
                    bad = error.rows if isinstance(error, RowsError) else range(len(places))
                    for position in bad:
                        del records[places[position]]
                    continue
                finally:
                    stored_vectors.reset(before)
                yield kind, places, result
                break

    def _table(self, sql: Connection, kind: str | None, records: list[dict[str, Any]]) -> Table:
        """A field that the writer's run did not have is empty."""
        derive, (needed, others) = self.dataset.settings.derive, columns_to_add(self.dataset, kind)
        columns = by_plain_name({name: [cells[name] for cells in records] for name in records[0]})
        for name in feature_columns(self.dataset, kind):
            if plain_name(name) not in columns:
                columns.setdefault(plain_name(source_of(name, derive)), [None] * len(records))
        origin = Origin("a stored addition", len(records))
        return cell_table(sql, origin, columns.items(), derive, needed, others)

    def _warn(self, kind: str | None, columns: tuple[str, ...], error: InputError) -> None:
        if (kind, columns) not in self._warned:
            self._warned.add((kind, columns))
            what = f"rows of '{kind}'" if kind else "events"
            log.warning(f"Warning: this run leaves out stored {what} that it cannot read. {error}")
