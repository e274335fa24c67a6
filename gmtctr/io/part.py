"""One file of a table, once DuckDB holds it: its columns, and the fields of its objects."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection
from duckdb.sqltypes import DuckDBPyType

from gmtctr.errors import InputError
from gmtctr.io import chunks
from gmtctr.io.cells import Cells, holds
from gmtctr.io.layout import MAX_DEPTH
from gmtctr.io.names import plain_name
from gmtctr.io.table import Origin, stream

# The types that `cells` has rules for. DuckDB spells out the others, such as structs.
_TYPED = re.compile(r"VARCHAR|U?BIGINT|U?INTEGER|FLOAT|DOUBLE|DECIMAL.*|DATE|TIMESTAMP.*")
_WIDE = 64  # columns


@dataclass(frozen=True)
class Column:
    name: str  # as the file spells it; a field of an object is named `object.field`
    value: str  # an expression for it, which holds none of the user's text
    kind: str = "VARCHAR"
    floats: str | None = None  # an expression for those of its text cells that were floats
    is_field: bool = False
    is_object: bool = False  # whether its fields are columns too
    held: Callable[[], Cells] | None = None  # its cells, if they are Python's, of several types

    @property
    def is_list(self) -> bool:
        return self.kind.endswith("]")

    @property
    def expressions(self) -> list[str]:
        """What to select for its cells."""
        plain = self.kind.removesuffix("[]")
        known = plain if _TYPED.fullmatch(plain) and "]" not in plain else "VARCHAR"
        kind = f"{known}[]" if self.is_list else known
        value = self.value if kind == self.kind else f"({self.value})::{kind}"
        return [value, self.floats] if self.floats else [value]


@dataclass
class FilePart:
    connection: Connection
    name: str  # of its table
    origin: Origin
    columns: list[Column]
    _band: dict[int, Cells] = field(default_factory=dict)

    def cells(self, at: int | None, rows: int) -> Iterator[Cells]:
        """The column at a position, or empty cells for None. A query gives `rows` at a time."""
        if at is None:
            spans = chunks.spans(self.origin.rows)
            yield from (Cells([pa.nulls(span.stop - span.start)]) for span in spans)
        elif held := self.columns[at].held:
            yield held()
        elif len(self.columns) > _WIDE and (size := chunks.CHUNK // max(self.origin.rows, 1)) > 1:
            # A query takes time for each column of the table, so it brings several at once.
            if at not in self._band:
                band = range(len(self.columns))[at - at % size :][:size]
                self._band = dict(zip(band, next(self._select(band)), strict=True))
            yield self._band[at]
        else:
            yield from (cells for (cells,) in self._select([at], rows))

    def _select(self, positions: Sequence[int], size: int = 0) -> Iterator[list[Cells]]:
        groups = [self.columns[at].expressions for at in positions]
        values = ", ".join(value for group in groups for value in group)
        for batch in stream(self.connection, f"SELECT {values} FROM {self.name}", size):
            arrays, rows = iter(batch.columns), len(batch)
            yield [
                Cells(
                    pieces,
                    np.arange(rows) + rows * holds(pieces[1].is_valid()) if pieces[1:] else None,
                )
                for pieces in ([next(arrays) for _ in group] for group in groups)
            ]

    def has_values(self, column: Column) -> bool:
        query = f"SELECT 1 FROM {self.name} WHERE ({column.value})::VARCHAR <> '' LIMIT 1"
        return bool(self.connection.execute(query).fetchall())

    def add_text(self, column: str, expression: str, value: str, is_field: bool = False) -> None:
        """Adds a column that is filled by `expression`, in which `?` stands for `value`."""
        added = f'"added {len(self.columns)}"'
        self.connection.execute(f"ALTER TABLE {self.name} ADD COLUMN {added} VARCHAR")
        self.connection.execute(f"UPDATE {self.name} SET {added} = {expression}", [value])
        self.columns.append(Column(column, added, is_field=is_field))

    def add_field(self, column: str) -> None:
        """Adds `object.field`, where the column `object` holds maps or JSON text with that key."""
        for outer in self.columns:
            head, *keys = column.rsplit(".", max(column.count(".") - outer.name.count("."), 0))
            if not keys or plain_name(head) != plain_name(outer.name) or outer.is_object:
                continue
            text = outer.value if outer.kind in ("VARCHAR", "JSON") else f"to_json({outer.value})"
            value = f"try(json_extract_string({text}, ?))"
            pointer = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)
            found = f"SELECT 1 FROM {self.name} WHERE {value} IS NOT NULL LIMIT 1"
            if self.connection.execute(found, [pointer]).fetchall():
                self.add_text(column, value, pointer, is_field=True)
                return


def typed_part(sql: Connection, name: str, label: str) -> FilePart:
    """The table `name`, which has its own names and types. Each field of a struct is a column."""
    relation = sql.table(name)
    columns, fields = [], list[Column]()
    for position, (header, kind) in enumerate(zip(relation.columns, relation.types, strict=True)):
        first, *rest = _with_fields(Column(header, f"#{position + 1}"), kind, label, 1)
        columns.append(first)
        fields += rest
    return FilePart(sql, name, Origin(label, relation.shape[0]), columns + fields)


def _with_fields(column: Column, kind: DuckDBPyType, label: str, depth: int) -> Iterator[Column]:
    if depth > MAX_DEPTH:
        raise InputError(f"{label} has a column that is nested deeper than the limit, {MAX_DEPTH}.")
    yield replace(column, kind=str(kind), is_object=kind.id == "struct")
    for number, (name, inner) in enumerate(kind.children if kind.id == "struct" else (), start=1):
        value = f"struct_extract_at({column.value}, {number})"
        own = Column(f"{column.name}.{name}", value, is_field=True)
        yield from _with_fields(own, inner, label, depth + 1)  # type: ignore[arg-type]
