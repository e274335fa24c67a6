"""A table that has been read, and its columns as text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, Self

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.layout import Layout, plain_name
from gmtctr.data.schema import Derived
from gmtctr.errors import InputError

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

    def __len__(self) -> int:
        return len(self.positions)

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
        total = sum(origin.rows for origin in self.origins)
        return np.arange(total) if self.picked is None else self.picked

    def origin_of(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(np.cumsum([o.rows for o in self.origins]), positions, side="right")

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these indices, or where this mask is true."""
        return replace(self, picked=self.positions[rows])

    def text(self, column: str) -> pa.Array:
        """A column as trimmed text, empty where it has no value."""
        if plain_name(column) not in self.slots:
            return self._derived(column)
        slot = self.slots[plain_name(column)]
        kind = str(self.connection.sql(f"SELECT {slot} FROM {self.name}").types[0])
        value = f"{slot}::VARCHAR"
        if kind.endswith("]"):
            value = f"array_to_string({slot}, '{LIST_MARK}')"
        elif kind in ("FLOAT", "DOUBLE"):  # integers turn into these beside a missing value
            value = f"nullif(regexp_replace({value}, '\\.0$', ''), 'nan')"
        # Text that looks the same is the same, whichever system composed its accents and spaces.
        value = f"nfc_normalize(replace(coalesce({value}, ''), chr(160), ' '))"
        return pc.utf8_trim_whitespace(self._fetch(value).cast(pa.large_string()))

    def given(self, column: str) -> pa.Array:
        """A column as the file has it."""
        slot = self.slots.get(plain_name(column))
        return self._fetch(slot) if slot else self._derived(column)

    def to_arrow(self) -> pa.Table:
        """Every column, as the file has it."""
        return pa.table([self._fetch(slot) for slot in self.headers], list(self.headers.values()))

    def first_of_duplicates(self) -> np.ndarray:
        """A mask that is false for each row that repeats an earlier one in every column."""
        first = f"""SELECT min(position) FROM (SELECT *, row_number() OVER () - 1 AS position
            FROM {self.name}) GROUP BY {", ".join(self.headers)}"""
        return np.isin(self.positions, self.connection.sql(first).to_arrow_table()[0].to_numpy())

    def where(self, row: int) -> str:
        """A row's file and line, for a message."""
        position = int(self.positions[row])
        index = int(self.origin_of(np.array(position)))
        origin, position = self.origins[index], position - sum(o.rows for o in self.origins[:index])
        if origin.text and origin.layout:
            return f"{origin.label}, line {origin.layout.line_of(origin.text, position)}"
        return f"{origin.label}, row {position + 1}"

    def refuse(self, bad: np.ndarray, column: str, problem: str) -> NoReturn:
        """Stop at the first row for which `bad` holds."""
        rows = np.flatnonzero(bad)
        row = int(rows[np.argmin(self.positions[rows])])
        value = self.text(column)[row].as_py()
        found = repr(value[:60]) if value else "an empty value"
        others = f" ({len(rows):,} such rows)" if len(rows) > 1 else ""
        raise InputError(f"{self.where(row)}: column '{column}' has {found}{others}, {problem}")

    def _fetch(self, expression: str) -> pa.Array:
        query = self.connection.sql(f"SELECT {expression} FROM {self.name}")
        values = query.to_arrow_table()[0].combine_chunks()
        return values if self.picked is None else values.take(self.picked)

    def _derived(self, column: str) -> pa.Array:
        rule = self.derive[plain_name(column)]
        source = self.text(rule.source)
        if rule.pattern:
            try:
                values = compute(
                    self.connection, "regexp_extract(v, $p, 1)", source, p=rule.pattern
                )
            except duckdb.Error as error:
                raise InputError(f"data.derive.{column}.pattern: {error}") from None
        else:
            quotient = "try_cast(floor(try_cast(v AS DOUBLE) / $d) AS BIGINT)::VARCHAR"
            values = compute(self.connection, quotient, source, d=rule.divisor)
            if (bad := holds(pc.and_(values.is_null(), pc.not_equal(source, "")))).any():
                self.refuse(bad, rule.source, f"but '{column}' is derived from it as a number.")
        return values.fill_null("").cast(pa.large_string())


def holds(condition: pa.Array) -> np.ndarray:
    """An Arrow condition as a NumPy mask."""
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def compute(
    connection: duckdb.DuckDBPyConnection, expression: str, values: pa.Array, **parameters: Any
) -> pa.Array:
    """An SQL expression in `v`, for each of `values`."""
    connection.register("operand", pa.table({"v": values}))
    result = connection.sql(f"SELECT {expression} FROM operand", params=parameters or None)
    return result.to_arrow_table()[0].combine_chunks()
