"""Rows in memory as a table. Loading a few into DuckDB would take longer than scoring them."""

import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection

from gmtctr.errors import InputError, suggest
from gmtctr.io.cells import TEXT, Cells, as_text
from gmtctr.io.layout import check_width
from gmtctr.io.names import by_plain_name, plain_name
from gmtctr.io.settings import Derived
from gmtctr.io.table import Origin, Table

MAX_REPEATED, _ALWAYS_SHARED = 20_000_000, 200  # bytes
GIVEN = WeakValueDictionary[Path, pd.DataFrame]()  # by the path that stands for each
_ABSENT = object()
_LISTS = (list, tuple, np.ndarray)

Named = Iterable[tuple[Any, Any]]  # the name of each column, and its cells
_Typed = tuple[Any, Any]  # a key that the cells of one type share, and a cell as Arrow takes it


@dataclass(frozen=True)
class Shared:
    """The cells of a column that has one value for all its rows."""

    cell: Any


@dataclass(frozen=True)
class Records:
    """Rows of plain Python values, such as those of JSON. A DataFrame takes far longer to make."""

    columns: tuple[str, ...]
    rows: Sequence[Sequence[Any]]

    def __len__(self) -> int:
        return len(self.rows)

    def items(self) -> Named:
        return ((name, [row[k] for row in self.rows]) for k, name in enumerate(self.columns))

    def to_frame(self) -> pd.DataFrame:
        """As objects, or a long ID beside a null would become a float, and lose digits."""
        shape = len(self.rows), len(self.columns)
        cells = np.fromiter(chain.from_iterable(self.rows), object, shape[0] * shape[1])
        return pd.DataFrame(cells.reshape(shape), columns=list(self.columns), dtype=object)


def as_frame(rows: Any) -> Any:
    """An Arrow table or a Polars frame as a DataFrame. Anything else is returned as it is."""
    if isinstance(rows, pd.DataFrame | pd.Series) or not hasattr(rows, "__arrow_c_stream__"):
        return rows
    # As floats, long IDs beside a null would lose digits.
    return pa.table(rows).to_pandas(integer_object_nulls=True)


def path_for(frame: pd.DataFrame) -> Path:
    """A path for settings to name. It is no file, and the reader takes `frame` in its place."""
    GIVEN[path := Path(f"/{uuid.uuid4().hex}/DataFrame.parquet").absolute()] = frame
    return path


def check_repeated(column: str, size: int, rows: int) -> None:
    """A value that rows share is copied for each, so a small request could take much memory."""
    if size > _ALWAYS_SHARED and size * rows > MAX_REPEATED:
        raise InputError(
            f"'{column}' is too long to repeat for each of {rows:,} items; the limit is "
            f"{MAX_REPEATED:,} bytes in all. Shorten it, or send fewer items at a time."
        )


def source_of(column: str, derived: Mapping[str, Derived]) -> str:
    """The column that a file holds for this one: itself, or what it is derived from."""
    return rule.source if (rule := by_plain_name(derived).get(plain_name(column))) else column


def names_read(columns: Iterable[str], derived: Mapping[str, Derived]) -> set[str]:
    """The plain names of these columns, and of those that they are derived from."""
    names, rules = set(map(plain_name, columns)), by_plain_name(derived)
    return names | {plain_name(rules[name].source) for name in names & rules.keys()}


def with_index(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with each named level of their index as a column."""
    index = [name for name in rows.index.names if name is not None and name not in rows]
    return rows.reset_index(index) if index else rows


def frame_table(
    sql: Connection,
    rows: pd.DataFrame | Records,
    derived: Mapping[str, Derived],
    needed: Sequence[str],
    others: Sequence[str],
    nullable: Sequence[str] = (),
) -> Table:
    """Only the `needed` columns and the `others` are read. With no rows, none is needed.

    If a `nullable` column is absent, the error says that its cells may be null.
    """
    if not isinstance(rows, pd.DataFrame | Records):
        raise InputError(f"The rows must be a pandas DataFrame, not {type(rows).__name__}.")
    check_width("rows", len(rows.columns))
    rows = with_index(rows) if isinstance(rows, pd.DataFrame) else rows
    columns: Named = rows.items() if len(rows) else dict.fromkeys(needed, ()).items()
    return cell_table(sql, Origin("rows", len(rows)), columns, derived, needed, others, nullable)


def cell_table(
    sql: Connection,
    origin: Origin,
    columns: Named,
    derived: Mapping[str, Derived],
    needed: Sequence[str],
    others: Sequence[str],
    nullable: Sequence[str] = (),
) -> Table:
    read = names_read([*needed, *others], derived)
    names, headers, held, outer = [], {}, {}, {}
    for name, cells in columns:
        names.append(name := str(name).encode(errors="replace").decode())
        if (key := plain_name(name)) in headers:
            raise InputError(f"{origin.label}: two columns are named '{name}'. Rename one.")
        if key in read:
            headers[key], held[key] = name, cells_of(cells, name, origin)
        outer[key] = cells
    for key in read - held.keys():
        if "." in key and (cells := _field(outer, key)) is not None:
            headers[key], held[key] = key, cells_of(cells, key, origin)
    derive = by_plain_name(derived)
    table = Table(sql, "", {k: k for k in held}, headers, [origin], derive, lambda k, _: [held[k]])
    for column in needed:
        if column not in table:
            name = source_of(column, derived)
            hint = " For no value, send null." if column in nullable else ""
            raise InputError(f"{origin.label}: no column '{name}'. {suggest(name, names)}{hint}")
    return table


def _field(columns: Mapping[str, Any], name: str) -> Any:
    """The cells of `object.field`, if a column holds mappings and one of them has that key."""

    def inside(cell: Any, rest: str) -> Any:
        for key, value in cell.items() if isinstance(cell, Mapping) else ():
            if (key := plain_name(str(key))) == rest:
                return value
            if rest.startswith(f"{key}."):
                return inside(value, rest[len(key) + 1 :])
        return _ABSENT

    for key, cells in columns.items():
        if name.startswith(f"{key}."):
            shared = isinstance(cells, Shared)
            found = [inside(c, name[len(key) + 1 :]) for c in ([cells.cell] if shared else cells)]
            if any(cell is not _ABSENT for cell in found):
                found = [None if cell is _ABSENT else cell for cell in found]
                return Shared(found[0]) if shared else found
    return None


def cells_of(cells: Any, column: str, origin: Origin) -> Cells:
    """A column whose cells keep their types, or a long ID beside 1.5 would become a float."""
    if isinstance(cells, Shared):
        (one,) = cells_of([cells.cell], column, origin).arrays
        check_repeated(column, one.nbytes, origin.rows)
        return Cells([one], np.zeros(origin.rows, np.int64))
    if isinstance(cells, list) and set(map(type, cells)) == {int}:  # as a request's items often are
        with suppress(OverflowError):
            return Cells([pa.array(cells, pa.int64())])
    if isinstance(cells, list) and set(map(type, cells)) == {str}:
        with suppress(UnicodeEncodeError):
            return Cells([pa.array(cells, TEXT)])
    if isinstance(cells, pd.Series):
        if cells.dtype.kind in "iufM" and not isinstance(cells.dtype, pd.SparseDtype):
            with suppress(pa.ArrowNotImplementedError):  # as for a big-endian array
                array = pa.array(cells.array, from_pandas=True)
                return Cells([pa.concat_arrays(getattr(array, "chunks", [array]))])
        cells = cells.to_numpy(object)
    typed: list[_Typed] = []
    try:
        for cell in cells:
            typed.append(_listed(cell) if isinstance(cell, _LISTS) else _typed(cell))
    except (ValueError, TypeError):
        raise InputError(
            f"{origin.label}, row {len(typed) + 1}: column '{column}' has a value that is not "
            "valid text, a number, or a list of those."
        ) from None
    return _grouped(typed)


def with_flat_arrays(cells: pd.Series, label: str) -> np.ndarray:
    """A column of objects, with each array in one dimension. DuckDB reads no other shape."""
    values = cells.to_numpy(copy=True)
    for row, cell in enumerate(values):
        if isinstance(cell, np.ndarray) and cell.ndim != 1:
            if (flat := _flat(cell)).ndim != 1:
                raise InputError(
                    f"{label}, row {row + 1}: column '{cells.name}' has an array of shape "
                    f"{cell.shape}. Give each row one vector, or drop the column."
                )
            values[row] = flat
    return values


def _flat(cell: np.ndarray) -> np.ndarray:
    """An encoder that is called on one row returns its vector in the shape (1, length)."""
    return np.asarray(cell).ravel() if cell.size in cell.shape else cell


def _listed(cell: Any) -> _Typed:
    """A list that has only floats keeps their type, which spares a vector its trip through text."""
    if isinstance(cell, np.ndarray) and cell.ndim > 1:
        cell = _flat(cell)
    if not isinstance(cell, np.ndarray) and set(map(type, cell)) == {float}:
        cell = np.array(cell)
    if isinstance(cell, np.ndarray) and cell.ndim == 1 and cell.dtype in (np.float32, np.float64):
        return pa.list_(pa.from_numpy_dtype(cell.dtype)), np.ascontiguousarray(cell)
    return "list", list(map(_typed, cell))


def _typed(cell: Any) -> _Typed:
    if type(cell) is int:
        return "text", str(cell)
    if isinstance(cell, str | bytes):
        # Encoding refuses half of a surrogate pair, which JSON allows.
        return "text", (cell.encode() if isinstance(cell, str) else cell).decode()
    if pd.api.types.is_list_like(cell):
        raise ValueError
    if pd.isna(cell):
        return "text", None
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, np.datetime64):
        cell = pd.Timestamp(cell)
    if isinstance(cell, Decimal) and re.fullmatch(r"-?\d{1,30}\.\d{1,40}", str(cell)):
        return cell.as_tuple().exponent, cell
    if isinstance(cell, float | np.float32 | bool | np.bool_ | date):
        return (type(cell), bool(getattr(cell, "tzinfo", None))), cell
    return "text", str(cell)


def _grouped(typed: Sequence[_Typed]) -> Cells:
    rows: dict[Any, list[int]] = {} if typed else {"text": []}
    for row, (kind, _) in enumerate(typed):
        rows.setdefault(kind, []).append(row)
    arrays = []
    for kind, places in rows.items():
        values = [typed[row][1] for row in places]
        if kind == "list":
            text = _grouped(list(chain(*values))).viewed(as_text)
            arrays.append(pa.ListArray.from_arrays(np.cumsum([0, *map(len, values)]), text))
        elif isinstance(kind, pa.ListType):
            arrays.append(pa.array(values, kind))
        else:
            arrays.append(pa.array(values, TEXT if kind == "text" else None))
    return Cells(arrays, np.argsort(list(chain(*rows.values()))) if len(rows) > 1 else None)
