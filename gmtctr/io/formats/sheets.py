"""Loads a spreadsheet. Its numbers and dates keep their types."""

import zipfile
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gmtctr.errors import InputError
from gmtctr.io.cells import as_text
from gmtctr.io.frames import cells_of
from gmtctr.io.layout import HEAD, TextLayout, choose_layout
from gmtctr.io.names import plain_name
from gmtctr.io.part import Column, FilePart
from gmtctr.io.table import Origin

SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_FULL = (2**16, 2**20)  # the most rows that a sheet can have, in the old format and in the new
_EXACT = 10**15  # a spreadsheet keeps 15 digits
_UNPACKED = 2 * 10**9  # bytes; a full sheet of 40 columns has about that many

_Rows = list[list[Any]]


def load_sheet(
    sql: Connection,
    name: str,
    file: Path,
    label: str,
    wanted: Sequence[str],
    names: Sequence[str],
    keep_blank: bool,
) -> FilePart:
    """Fills the table `name` from the sheet that has the most of the `wanted` columns."""
    rows, layout = _choose_sheet(file, label, wanted, names)
    if len(rows) == _FULL[not label.lower().endswith(".xls")]:
        raise InputError(
            f"{label} has {len(rows):,} rows, as many as a sheet can hold, so more may have been "
            "cut off. Export the table as CSV or Parquet from where it came from."
        )
    numbered = list(enumerate(rows, start=1))[layout.skip :]
    kept = {n: row for n, row in numbered if keep_blank or any(str(cell).strip() for cell in row)}
    blank = len(numbered) - len(kept)
    origin = Origin(label, len(kept), blank=blank, titles=layout.titles, lines=list(kept))
    columns, texts = [], {}
    for at, header in enumerate(layout.names):
        held = cache(partial(cells_of, [_cell(row[at]) for row in kept.values()], header, origin))
        columns.append(Column(header, f"v{at}", held=held))
        texts[f"v{at}"] = held().viewed(as_text)
    sql.from_arrow(pa.table(texts)).create(name)
    return FilePart(sql, name, origin, columns)


def _cell(value: Any) -> Any:
    """A number that may have lost digits gets an exponent, by which an ID is refused."""
    return f"{value:.16e}" if type(value) in (int, float) and abs(value) >= _EXACT else value


def _choose_sheet(
    file: Path, label: str, wanted: Sequence[str], names: Sequence[str]
) -> tuple[_Rows, TextLayout]:
    sheets = _sheets(file, label)
    if not sheets:
        raise InputError(f"{label} is empty.")
    layouts = {}
    for title, rows in sheets.items():
        head = [tuple(str(cell).strip().removesuffix(".0") for cell in row) for row in rows[:HEAD]]
        splits = [(number, "", values) for number, values in enumerate(head) if any(values)]
        layouts[title] = choose_layout(splits, label, wanted, names)
    sought = set(map(plain_name, wanted))
    fits = {
        title: len(sought & set(map(plain_name, layout.names))) for title, layout in layouts.items()
    }
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise InputError(
            f"{label} has several sheets that could be meant: {', '.join(best)}. Hide the others, "
            "or save each as a file of its own; a folder of files is read as one table."
        )
    return sheets[best[0]], layouts[best[0]]


def _sheets(file: Path, label: str) -> dict[str, _Rows]:
    """The rows of each visible sheet that has any."""
    try:
        _check_size(file, label)
        with file.open("rb") as content, CalamineWorkbook.from_filelike(content) as book:
            sheets = {
                sheet.name: book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet
                and sheet.visible == SheetVisibleEnum.Visible
            }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{label} cannot be read: {error}.") from None
    return {title: rows for title, rows in sheets.items() if rows}


def _check_size(file: Path, label: str) -> None:
    """All formats but the oldest are archives, which may hold a thousand times their size."""
    if label.lower().endswith(".xls") or not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > _UNPACKED:
        raise InputError(
            f"{label} unpacks to {size:,} bytes, and a spreadsheet may have {_UNPACKED:,}. "
            "Save the table as CSV or Parquet."
        )
