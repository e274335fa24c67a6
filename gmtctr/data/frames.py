"""Reads many small DataFrames through one reader, by the rules for files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from gmtctr.data.layout import check_width, plain_name
from gmtctr.data.reader import Reader
from gmtctr.data.schema import DataSettings, FileSettings
from gmtctr.data.table import LIST_MARK, Table
from gmtctr.errors import InputError


def source_of(column: str, data: DataSettings) -> str:
    """The column that a file holds for this one: itself, or what it is derived from."""
    sources = {plain_name(name): rule.source for name, rule in data.derive.items()}
    return sources.get(plain_name(column), column)


@contextmanager
def frame_table(
    reader: Reader, rows: pd.DataFrame, data: DataSettings, needed: Sequence[str], *others: str
) -> Iterator[Table]:
    """Only the `needed` columns and the `others` are read. The reader keeps nothing of them."""
    if not isinstance(rows, pd.DataFrame):
        raise InputError(f"The rows must be a pandas DataFrame, not {type(rows).__name__}.")
    check_width("the DataFrame", rows.shape[1])
    if index := [name for name in rows.index.names if name is not None and name not in rows]:
        rows = rows.reset_index(index)
    if not len(rows):
        rows = pd.DataFrame(columns=list(dict.fromkeys(needed)))
    read = {plain_name(c) for name in (*needed, *others) for c in (name, source_of(name, data))}
    columns = {}
    for name, cells in rows.items():
        name = str(name).encode(errors="replace").decode()
        if plain_name(name) not in read:
            columns[name] = np.zeros(len(rows), bool)  # a message may suggest its name
        elif plain_name(name) in map(plain_name, columns):
            raise InputError(f"the DataFrame has two columns named '{name}'. Rename one.")
        else:
            columns[name] = _as_text(name, cells) if cells.dtype == object else cells.array
    reader.connection.begin()
    try:
        yield reader.read([pd.DataFrame(columns)], FileSettings(path=""), needed)
    finally:
        reader.connection.rollback()


def _as_text(name: str, cells: pd.Series) -> np.ndarray:
    """Cell by cell, since one type for all would turn a long ID beside 1.5 into a float."""
    texts = np.empty(len(cells), object)
    for row, cell in enumerate(cells):
        try:
            many = isinstance(cell, list | tuple | np.ndarray)
            texts[row] = LIST_MARK.join(map(_text, cell)) if many else _text(cell)
        except ValueError:
            raise InputError(
                f"the DataFrame, row {row + 1}: column '{name}' has a value that is not valid "
                "text, a number, or a list of those."
            ) from None
    return texts


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.encode().decode()  # refuses half of a surrogate pair, which JSON allows
    if isinstance(cell, bytes):
        return cell.decode()
    if pd.api.types.is_list_like(cell):
        raise ValueError
    if pd.isna(cell):
        return ""
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    return str(cell).removesuffix(".0")
