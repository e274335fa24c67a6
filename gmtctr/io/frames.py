"""Rows in memory as a table. Loading a few into DuckDB would take longer than scoring them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection as Connection

from gmtctr.errors import InputError, suggest
from gmtctr.io.layout import check_width
from gmtctr.io.names import plain_name
from gmtctr.io.settings import Derived
from gmtctr.io.table import LIST_MARK, ROUNDED, Origin, Table

Named = Iterable[tuple[Any, Any]]  # the name of each column, and its cells


@dataclass(frozen=True)
class Shared:
    """The cells of a column that has one value for all its rows."""

    cell: Any


@dataclass(frozen=True, kw_only=True)
class _InMemory(Table):
    """It has its columns as text only. From there on, they are read as a file's are."""

    cells: Mapping[str, pa.Array]

    def _texts(self, slot: str) -> Iterator[pa.Array]:
        yield self.cells[slot]


def source_of(column: str, derived: Mapping[str, Derived]) -> str:
    """The column that a file holds for this one: itself, or what it is derived from."""
    sources = {plain_name(name): rule.source for name, rule in derived.items()}
    return sources.get(plain_name(column), column)


def frame_table(
    sql: Connection,
    rows: pd.DataFrame,
    derived: Mapping[str, Derived],
    needed: Sequence[str],
    others: Sequence[str],
) -> Table:
    """Only the `needed` columns and the `others` are read. With no rows, none is needed."""
    if not isinstance(rows, pd.DataFrame):
        raise InputError(f"The rows must be a pandas DataFrame, not {type(rows).__name__}.")
    check_width("rows", rows.shape[1])
    if index := [name for name in rows.index.names if name is not None and name not in rows]:
        rows = rows.reset_index(index)
    columns: Named = rows.items() if len(rows) else dict.fromkeys(needed, ()).items()
    return cell_table(sql, Origin("rows", len(rows)), columns, derived, needed, others)


def cell_table(
    sql: Connection,
    origin: Origin,
    columns: Named,
    derived: Mapping[str, Derived],
    needed: Sequence[str],
    others: Sequence[str],
) -> Table:
    read = {plain_name(c) for name in (*needed, *others) for c in (name, source_of(name, derived))}
    names, headers, texts = [], {}, {}
    for name, cells in columns:
        names.append(name := str(name).encode(errors="replace").decode())
        if (key := plain_name(name)) in headers:
            raise InputError(f"{origin.label}: two columns are named '{name}'. Rename one.")
        if key in read:
            headers[key], texts[key] = name, _as_text(cells, name, origin)
    derive = {plain_name(column): rule for column, rule in derived.items()}
    table = _InMemory(sql, "", {key: key for key in texts}, headers, [origin], derive, cells=texts)
    for column in needed:
        if column not in table:
            name = source_of(column, derived)
            raise InputError(f"{origin.label}: no column '{name}'. {suggest(name, names)}")
    return table


def _as_text(cells: Any, column: str, origin: Origin) -> pa.Array:
    """Cell by cell, since one type for all would turn a long ID beside 1.5 into a float."""
    if isinstance(cells, Shared):
        return pa.repeat(_as_text([cells.cell], column, origin)[0], origin.rows)
    if isinstance(cells, pd.Series):
        kind = cells.dtype.kind
        if kind in "iu" and not isinstance(cells.dtype, pd.SparseDtype):
            return pa.array(cells.array).cast(pa.large_string()).fill_null("")
        cells = cells.to_numpy(None if kind == "f" else object)  # a float32 keeps its few digits
    texts = []
    for row, cell in enumerate(cells):
        try:
            many = isinstance(cell, list | tuple | np.ndarray)
            texts.append(LIST_MARK.join(map(_text, cell)) if many else _text(cell))
        except (ValueError, TypeError):
            raise InputError(
                f"{origin.label}, row {row + 1}: column '{column}' has a value that is not valid "
                "text, a number, or a list of those."
            ) from None
    return pc.utf8_trim_whitespace(pa.array(texts, pa.large_string()))


def _text(cell: Any) -> str:
    if type(cell) is int:
        return str(cell)
    if isinstance(cell, str | bytes):
        # Encoding refuses half of a surrogate pair, which JSON allows.
        text = (cell.encode() if isinstance(cell, str) else cell).decode()
        return unicodedata.normalize("NFC", text.replace("\xa0", " "))
    if pd.api.types.is_list_like(cell):
        raise ValueError
    if pd.isna(cell):
        return ""
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, datetime):  # as DuckDB spells it
        zone, stamp = "+00" * bool(cell.tzinfo), pd.Timestamp(cell)
        return re.sub(r"(\.\d*?)0+$", r"\1", str(stamp.tz_convert(None) if zone else stamp)) + zone
    if isinstance(cell, float | np.floating) and cell.is_integer():
        exact = abs(cell) < 2 ** (np.finfo(type(cell)).nmant + 1)
        return str(int(cell)) if exact else ROUNDED % cell
    return str(cell)
