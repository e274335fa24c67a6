"""A table that has been read, and its columns as text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn, Self

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.errors import InputError
from gmtctr.io import chunks
from gmtctr.io.chunks import in_chunks, joined, numbered, taken, where_true
from gmtctr.io.layout import Layout
from gmtctr.io.names import plain_name
from gmtctr.io.settings import Derived
from gmtctr.io.sorting import recurring

ROUNDED = "%.16e"  # for a float too large to hold every whole number, which no ID may be
LIST_MARK = "\x1f"  # joins the values of a column that arrived as a list


@dataclass(frozen=True)
class Origin:
    """One of the files behind a table."""

    label: str
    rows: int
    text: Path | None = None
    layout: Layout | None = None
    blank: int = 0  # rows of empty values that were skipped


@dataclass(frozen=True)
class Table:
    connection: duckdb.DuckDBPyConnection
    name: str
    slots: Mapping[str, str]  # plain column name: its name in queries
    headers: Mapping[str, str]  # name in queries: the column name as the file spells it
    origins: Sequence[Origin]
    derive: Mapping[str, Derived]  # by plain name
    picked: np.ndarray | None = None  # the rows in view, in order; all of them when None
    _latest: dict[str, pa.Array] = field(default_factory=dict)  # the column that was last read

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
        titles = sum(origin.layout.titles for origin in self.origins if origin.layout)
        blank = sum(origin.blank for origin in self.origins)
        skipped = {"lines above the header": titles, "rows with no values": blank}
        return [f"{self.label}: skipped {n:,} {what}." for what, n in skipped.items() if n]

    @property
    def label(self) -> str:
        return ", ".join(origin.label for origin in self.origins[:3])

    @property
    def columns(self) -> list[str]:
        """The columns that have a name of their own."""
        return [self.headers[slot] for key, slot in self.slots.items() if key[0] != "#"]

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
        slot = self.slots[plain_name(column)]
        if slot not in self._latest:
            self._latest.clear()
            self._latest[slot] = joined(self._texts(slot))
        return self._latest[slot] if self.picked is None else taken(self._latest[slot], self.picked)

    def _texts(self, slot: str) -> Iterator[pa.Array]:
        kind = str(self.connection.sql(f"SELECT {slot} FROM {self.name}").types[0])
        value = f"{slot}::VARCHAR"
        if kind.endswith("]"):
            value = f"array_to_string({slot}, '{LIST_MARK}')"
        elif kind in ("FLOAT", "DOUBLE"):  # integers turn into these beside a missing value
            limit = 2**24 if kind == "FLOAT" else 2**53
            value = f"""CASE WHEN isfinite({slot}) AND abs({slot}) >= {limit}
                THEN printf('{ROUNDED}', {slot}::DOUBLE)
                ELSE nullif(regexp_replace({value}, '\\.0$', ''), 'nan') END"""
        # Text that looks the same is the same, whichever system composed its accents and spaces.
        value = f"nfc_normalize(replace(coalesce({value}, ''), chr(160), ' '))"
        for batch in self._stream(f"SELECT {value} FROM {self.name}"):
            yield pc.utf8_trim_whitespace(batch[0].cast(pa.large_string()))

    def given(self, column: str) -> pa.Array:
        """A column as the file has it. The rows in view are held in memory."""
        slot = self.slots.get(plain_name(column))
        return self._fetch(slot) if slot else self._derived(column)

    def to_arrow(self) -> pa.Table:
        """Every column, as the file has it."""
        return pa.table([self._fetch(slot) for slot in self.headers], list(self.headers.values()))

    def batches(self) -> Iterator[pa.Table]:
        """Like `to_arrow`, a part at a time, and for all rows. Ask for nothing else meanwhile."""
        query = f"SELECT {', '.join(self.headers)} FROM {self.name}"
        for batch in self._stream(query, max(chunks.CHUNK // len(self.headers), 1)):
            yield pa.table(batch.columns, list(self.headers.values()))

    def first_of_duplicates(self) -> np.ndarray:
        """A mask that is false for each row that repeats an earlier one in every column."""
        columns = ", ".join(self.headers)
        # Only the few rows whose hash recurs are compared in full.
        hashes = self._stream(f"SELECT hash({columns}) FROM {self.name}")
        suspects = recurring({"value": batch[0].to_numpy().view(np.int64)} for batch in hashes)
        first = np.ones(self._total, bool)
        if len(suspects):
            self.connection.register("suspects", pa.table({"hash": suspects.view(np.uint64)}))
            repeats = f"""SELECT position FROM (
                    SELECT *, row_number() OVER () - 1 AS position FROM {self.name}
                ) WHERE hash({columns}) IN (FROM suspects)
                QUALIFY position > min(position) OVER (PARTITION BY {columns})"""
            for batch in self._stream(repeats):
                first[batch[0].to_numpy()] = False
        return first if self.picked is None else taken(first, self.picked)

    def where(self, row: int) -> str:
        """A row's file and line, for a message."""
        position = row if self.picked is None else int(self.picked[row])
        index = int(self.origin_of(np.array(position)))
        origin, position = self.origins[index], position - sum(o.rows for o in self.origins[:index])
        if origin.text and origin.layout:
            return f"{origin.label}, line {origin.layout.line_of(origin.text, position)}"
        return f"{origin.label}, row {position + 1}"

    def refuse(self, bad: np.ndarray, column: str, problem: str) -> NoReturn:
        """Stop at the first row for which `bad` holds."""
        rows = where_true(bad)
        row = int(rows[0 if self.picked is None else np.argmin(taken(self.picked, rows))])
        value = self.text(column)[row].as_py()
        found = repr(value[:60]) if value else "an empty value"
        others = f" ({len(rows):,} such rows)" if len(rows) > 1 else ""
        raise InputError(f"{self.where(row)}: column '{column}' has {found}{others}, {problem}")

    def _stream(self, query: str, rows: int = 0) -> Iterator[pa.RecordBatch]:
        """One batch at least."""
        with self.connection.sql(query).to_arrow_reader(rows or chunks.CHUNK) as batches:
            yield next(iter(batches), None) or pa.RecordBatch.from_pylist([], batches.schema)
            yield from batches

    def _fetch(self, slot: str) -> pa.Array:
        batches = self._stream(f"SELECT {slot} FROM {self.name}")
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

        def derive(expression: str, **parameters: Any) -> pa.Array:
            def of(part: pa.Array) -> pa.Array:
                values = compute(self.connection, expression, part, **parameters)
                return values.fill_null("").cast(pa.large_string())

            return by_value(of, source)

        if rule.pattern:
            try:
                return derive("regexp_extract(v, $p, 1)", p=rule.pattern)
            except (duckdb.InvalidInputException, duckdb.BinderException) as error:
                raise InputError(f"data.derive.{column}.pattern: {error}") from None
        quotient = "try_cast(floor(try_cast(v AS DOUBLE) / $d) AS BIGINT)::VARCHAR"
        values = derive(quotient, d=rule.divisor)
        if (bad := is_empty(values) & ~is_empty(source)).any():
            self.refuse(bad, rule.source, f"but '{column}' is derived from it as a number.")
        return values


def holds(condition: pa.Array) -> np.ndarray:
    """An Arrow condition as a NumPy mask."""
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def is_empty(text: pa.Array) -> np.ndarray:
    return holds(pc.equal(text, ""))


def by_value(function: Callable[[pa.Array], Any], text: pa.Array) -> Any:
    """Like `in_chunks`, but the function is asked once for each distinct value of a chunk."""

    def spread(part: pa.Array) -> Any:
        encoded = part.dictionary_encode()
        return function(encoded.dictionary).take(encoded.indices.to_numpy())

    return in_chunks(spread, text)


def compute(
    connection: duckdb.DuckDBPyConnection, expression: str, values: pa.Array, **parameters: Any
) -> pa.Array:
    """An SQL expression in `v`, for each of `values`."""
    connection.register("operand", pa.table({"v": values}))
    result = connection.sql(f"SELECT {expression} FROM operand", params=parameters or None)
    return result.to_arrow_table()[0].combine_chunks()
