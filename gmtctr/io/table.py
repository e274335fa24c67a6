"""A table that has been read, and its columns as text or typed values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn, Self

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.errors import InputError, RowsError
from gmtctr.io import chunks
from gmtctr.io.cells import (
    PLAIN_NUMBER,
    Cells,
    View,
    are_digits,
    as_text,
    by_value,
    is_empty,
    matches,
    shown,
)
from gmtctr.io.chunks import chunks_of, in_chunks, joined, numbered, taken, where_true
from gmtctr.io.layout import TextLayout
from gmtctr.io.names import plain_name
from gmtctr.io.settings import Derived
from gmtctr.io.sorting import recurring

_PIECE = 4096  # rows
_PANDAS_INDEX = "_index_level_"  # as pandas writes an unnamed index to Parquet


@dataclass(frozen=True)
class Origin:
    """One of the files behind a table."""

    label: str
    rows: int
    text: Path | None = None
    layout: TextLayout | None = None
    blank: int = 0  # rows of empty values that were skipped
    titles: int = 0  # lines with text above the header
    headers: int = 0  # repeats of the header that were skipped
    lines: Sequence[int] | None = None  # of a sheet: the number that it shows beside each row
    added: bool = False  # whether it holds the rows of data.added, and is no file of the user's


@dataclass(frozen=True)
class Table:
    connection: duckdb.DuckDBPyConnection
    name: str
    slots: Mapping[str, str]  # plain column name: its name in queries
    headers: Mapping[str, str]  # name in queries: the column name as the file spells it
    origins: Sequence[Origin]
    derive: Mapping[str, Derived]  # by plain name
    # All the rows of a column, by its name in queries, in batches of a size; 0 is a chunk.
    cells: Callable[[str, int], Iterable[Cells]]
    picked: np.ndarray | None = None  # the rows in view, in order; all of them when None
    fields: Mapping[str, str] = field(default_factory=dict)  # like `headers`, within objects
    objects: frozenset[str] = frozenset()  # the columns that hold those fields
    memo: dict[str, Any] = field(default_factory=dict)  # what codecs found out about all columns
    _latest: dict[str, dict[Any, Any]] = field(default_factory=dict)  # views of the last column

    def __len__(self) -> int:
        return self._total if self.picked is None else len(self.picked)

    @property
    def _total(self) -> int:
        return sum(origin.rows for origin in self.origins)

    def __contains__(self, column: str) -> bool:
        name = plain_name(column)
        rule = self.derive.get(name)
        return name in self.slots or (rule is not None and plain_name(rule.source) in self.slots)

    @property
    def notes(self) -> list[str]:
        """A count of the lines that were not read as rows."""
        titles = sum(origin.titles for origin in self.origins)
        blank = sum(origin.blank for origin in self.origins)
        skipped = {"lines above the header": titles, "rows with no values": blank}
        skipped["repeats of the header"] = sum(origin.headers for origin in self.origins)
        return [f"{self.label}: skipped {n:,} {what}." for what, n in skipped.items() if n]

    @property
    def label(self) -> str:
        return ", ".join(origin.label for origin in self.origins[:3])

    @property
    def columns(self) -> list[str]:
        """The columns that have a name of their own, with an object's fields in its place."""
        named = (key for key, slot in self.slots.items() if slot not in self.objects)
        return [self.spelling(key) for key in named if not key.startswith(("\0", _PANDAS_INDEX))]

    def spelling(self, column: str) -> str:
        """A column's name as the file has it."""
        slot = self.slots.get(plain_name(column), "")
        return self.headers.get(slot) or self.fields.get(slot, column)

    @property
    def positions(self) -> np.ndarray:
        """Where each row in view stands in the files."""
        return numbered(self._total) if self.picked is None else self.picked

    def origin_of(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(np.cumsum([o.rows for o in self.origins]), positions, side="right")

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these indices, or where this mask is true."""
        if rows.dtype == bool and rows.all():
            return self
        if self.picked is None:
            return replace(self, picked=where_true(rows) if rows.dtype == bool else rows)
        return replace(self, picked=taken(self.picked, rows))

    def text(self, column: str) -> pa.Array:
        """A column as trimmed text, empty where it has no value."""
        if plain_name(column) not in self.slots:
            return self._derived(column)
        return self._viewed(column, "text", as_text)

    def typed(self, column: str, view: View, absent: float) -> tuple[pa.Array, np.ndarray]:
        """The text of the cells whose type `view` does not take, and its values for the others.

        Where a cell has a value its text is empty, and where it has text its value is `absent`.
        """
        kinds = set[pa.DataType]()

        def values_of(cells: pa.Array) -> np.ndarray:
            if (values := view(cells)) is None:
                return np.full(len(cells), absent)
            kinds.add(cells.type)
            return values

        def text_of(cells: pa.Array) -> pa.Array:
            return as_text(pa.nulls(len(cells)) if cells.type in kinds else cells)

        if plain_name(column) not in self.slots or all(origin.layout for origin in self.origins):
            return self.text(column), np.broadcast_to(absent, len(self))
        values = self._viewed(column, view, values_of)
        return self._viewed(column, (view, "text"), text_of), values

    def decoded(self, column: str, view: View, absent: float, parse: View) -> np.ndarray:
        """A value for each row: from `view` if it takes the cell's type, or else from `parse`."""

        def merged(text: pa.Array, values: np.ndarray) -> np.ndarray:
            untyped = np.isnan(values) if np.isnan(absent) else values == absent
            return np.where(untyped, parse(text), values) if untyped.any() else values

        return in_chunks(merged, *self.typed(column, view, absent))

    def _viewed(self, column: str, key: Any, view: View) -> Any:
        if (slot := self.slots[plain_name(column)]) not in self._latest:
            self._latest.clear()
        if key not in (views := self._latest.setdefault(slot, {})):
            views[key] = joined(cells.viewed(view) for cells in self.cells(slot, 0))
        return views[key] if self.picked is None else taken(views[key], self.picked)

    def pieces(self, column: str) -> Iterable[Cells]:
        """All the rows of the files, a few at a time, for a column whose cells are large.

        Ask for nothing else meanwhile.
        """
        if slot := self.slots.get(plain_name(column)):
            return self.cells(slot, _PIECE)
        return [Cells([replace(self, picked=None).text(column)])]

    def given(self, column: str) -> pa.Array:
        """A column as the file has it. The rows in view are held in memory."""
        slot = self.slots.get(plain_name(column))
        return self._fetch(slot) if slot else self._derived(column)

    def to_arrow(self) -> pa.Table:
        """Every column of all the rows, as the file has it."""
        return pa.concat_tables(self.batches()).combine_chunks()

    def batches(self) -> Iterator[pa.Table]:
        """Like `to_arrow`, a part at a time. Ask for nothing else meanwhile."""
        query = f"SELECT {', '.join(self.headers)} FROM {self.name}"
        for batch in stream(self.connection, query, max(chunks.CHUNK // len(self.headers), 1)):
            yield pa.table(batch.columns, list(self.headers.values()))

    def row_hashes(self) -> np.ndarray:
        """A hash of all the columns, for each row of the files."""
        hashes = stream(self.connection, f"SELECT hash({', '.join(self.headers)}) FROM {self.name}")
        return joined(batch[0].to_numpy().view(np.int64) for batch in hashes)

    def first_of_duplicates(self) -> np.ndarray:
        """A mask that is false for each row that repeats an earlier one in every column."""
        columns = ", ".join(self.headers)
        # Only the few rows whose hash recurs are compared in full.
        suspects = recurring(chunks_of({"value": self.row_hashes()}))
        first = np.ones(self._total, bool)
        if len(suspects):
            self.connection.register("suspects", pa.table({"hash": suspects.view(np.uint64)}))
            repeats = f"""SELECT position FROM (
                    SELECT *, row_number() OVER () - 1 AS position FROM {self.name}
                ) WHERE hash({columns}) IN (FROM suspects)
                QUALIFY position > min(position) OVER (PARTITION BY {columns})"""
            for batch in stream(self.connection, repeats):
                first[batch[0].to_numpy()] = False
        return first if self.picked is None else taken(first, self.picked)

    def where(self, row: int) -> str:
        """A row's file and line, for a message."""
        position = row if self.picked is None else int(self.picked[row])
        index = int(self.origin_of(np.array(position)))
        origin, position = self.origins[index], position - sum(o.rows for o in self.origins[:index])
        if origin.text and origin.layout:
            return f"{origin.label}, line {origin.layout.line_of(origin.text, position)}"
        return f"{origin.label}, row {origin.lines[position] if origin.lines else position + 1}"

    def refuse(self, bad: np.ndarray, column: str, problem: str) -> NoReturn:
        """Stop at the first row for which `bad` holds."""
        rows = where_true(bad)
        row = int(rows[0 if self.picked is None else np.argmin(taken(self.picked, rows))])
        found = shown(self.text(column)[row].as_py())
        others = f" ({len(rows):,} such rows)" if len(rows) > 1 else ""
        error = RowsError(f"{self.where(row)}: column '{column}' has {found}{others}, {problem}")
        error.rows = rows if self.picked is None else taken(self.picked, rows)
        raise error

    def _fetch(self, slot: str) -> pa.Array:
        batches = stream(self.connection, f"SELECT {slot} FROM {self.name}")
        if self.picked is None:
            return pa.chunked_array([batch[0] for batch in batches]).combine_chunks()
        wanted, which = np.unique(self.picked, return_inverse=True)
        found, start = [], 0
        for batch in batches:
            low, high = np.searchsorted(wanted, [start, start + len(batch)])
            found.append(batch[0].take(wanted[low:high] - start))
            start += len(batch)
        return pa.chunked_array(found).combine_chunks().take(which)

    def _derived(self, column: str) -> pa.Array:
        rule = self.derive[plain_name(column)]
        source = self.text(rule.source)

        def extract(text: pa.Array) -> pa.Array:
            whole = f"^(?s:.*?)(?:{rule.pattern})(?s:.*)"
            group = pc.replace_substring_regex(text, whole, r"\1")
            return pc.if_else(matches(text, str(rule.pattern)), group, "")

        def divide(text: pa.Array) -> pa.Array:
            if not are_digits(text):
                text = pc.if_else(matches(text, PLAIN_NUMBER), text, None)
            with np.errstate(all="ignore"):
                numbers = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
                whole = np.floor(numbers / rule.divisor)
                return as_text(pa.array(whole.astype(np.int64), mask=~(np.abs(whole) < 2.0**63)))

        try:
            values = by_value(extract if rule.pattern else divide, source)
        except pa.ArrowInvalid as error:
            raise InputError(f"data.derive.{column}.pattern: {error}") from None
        if not rule.pattern and (bad := is_empty(values) & ~is_empty(source)).any():
            self.refuse(bad, rule.source, f"but '{column}' is derived from it as a number.")
        return values


def stream(sql: duckdb.DuckDBPyConnection, query: str, rows: int = 0) -> Iterator[pa.RecordBatch]:
    """The result of a query, in one batch at least."""
    with sql.sql(query).to_arrow_reader(rows or chunks.CHUNK) as batches:
        yield next(iter(batches), None) or pa.RecordBatch.from_pylist([], batches.schema)
        yield from batches
