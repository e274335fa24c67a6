"""Loads delimited text with every value as text, and accounts for each line of the file."""

import glob
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from duckdb import DuckDBPyConnection as Connection

from gmtctr.errors import InputError
from gmtctr.io.formulas import MARKED
from gmtctr.io.layout import LOOSE, MAX_LINE, TextLayout, line_too_long
from gmtctr.io.part import Column, FilePart
from gmtctr.io.table import Origin, stream

_BLOCK = 2**22  # bytes
_HEADER = "Remove any line break or stray quotation mark in the header and above it."
_QUOTING = "Put the whole value in quotation marks, and write each mark in it twice."


def load_delimited(
    sql: Connection, name: str, text: Path, label: str, layout: TextLayout
) -> FilePart:
    """Fills the table `name`, with the first way of quoting under which every line fits."""
    lines, backslashes, marks = _survey(text, label, layout.skip)
    forms = [replace(layout, quoted=layout.separator != "::")]
    if backslashes and forms[0].quoted:  # as Spark and MySQL write
        forms.append(replace(layout, escape="\\"))
    if layout.separator == "\t":  # such files often hold bare quotation marks, as in titles
        forms.append(replace(layout, quoted=False))
    faults = []
    for layout in forms:
        if not (
            fault := _scan(sql, name, text, layout) or _reconcile(sql, name, text, layout, lines)
        ):
            break
        faults.append(fault)
    else:  # the way that got furthest is likeliest to be the file's own
        line, problem = max(faults, key=lambda fault: fault[0])
        raise InputError(f"{label}{f', line {line}' if line else ''}: {problem}")
    if marks:
        values = f"SELECT regexp_replace(COLUMNS(*), ?, '\\1') AS '\\0' FROM {name}"
        sql.execute(f"CREATE OR REPLACE TABLE {name} AS {values}", [f"^{MARKED}"])
    blank = headers = 0
    if not layout.keep_blank:
        empty = f"coalesce(trim(v0), '') = '' AND trim({_all(layout)}) = ''"
        ((blank,),) = sql.execute(f"DELETE FROM {name} WHERE {empty}").fetchall()
    if layout.header:  # as in files that were joined end to end
        same = f"contains(coalesce(v0, ''), ?) AND translate({_all(layout)}, ?, '') = ?"
        given = [layout.names[0], LOOSE, layout.header]
        ((headers,),) = sql.execute(f"DELETE FROM {name} WHERE {same}", given).fetchall()
    ((rows,),) = sql.execute(f"SELECT count(*) FROM {name}").fetchall()
    origin = Origin(label, rows, text, layout, blank, layout.titles, headers)
    columns = [Column(header, f"v{position}") for position, header in enumerate(layout.names)]
    return FilePart(sql, name, origin, columns)


def _all(layout: TextLayout) -> str:
    """An expression for the values of a row, end to end."""
    return f"concat({', '.join(f'v{position}' for position in range(len(layout.names)))})"


def _survey(text: Path, label: str, skip: int) -> tuple[int, bool, bool]:
    """Counts the filled lines after the first `skip`, and looks for `\\"` and marked formulas."""
    seen, filled, backslashes, marks = 0, 0, False, False
    with text.open("rb") as file:
        while block := file.read(_BLOCK) + file.readline(MAX_LINE + 1):
            ends = np.flatnonzero(np.frombuffer(block.removesuffix(b"\n") + b"\n", np.uint8) == 10)
            sizes = np.diff(ends, prepend=-1) - 1
            if sizes.max() >= MAX_LINE:
                raise line_too_long(label, seen + int(np.argmax(sizes >= MAX_LINE)) + 1)
            filled += int(np.count_nonzero(sizes[max(skip - seen, 0) :]))
            seen, backslashes = seen + len(sizes), backslashes or b'\\"' in block
            marks = marks or (b"'" in block and bool(re.search(MARKED.encode(), block)))
    return filled, backslashes, marks


def _scan(sql: Connection, name: str, text: Path, layout: TextLayout) -> tuple[int, str] | None:
    """Reads the lines that fit; returns the number and the fault of the first that does not."""
    sql.execute(
        f"""DROP TABLE IF EXISTS faults; DROP TABLE IF EXISTS scans;
        CREATE OR REPLACE TABLE {name} AS FROM read_csv(
            $path, auto_detect = false, header = false, columns = $columns, skip = $skip,
            delim = $separator, quote = $quote, escape = $escape, max_line_size = {MAX_LINE},
            hive_partitioning = false, rejects_table = 'faults', rejects_scan = 'scans'
        )""",
        {
            "path": glob.escape(str(text)),
            "columns": {f"v{position}": "VARCHAR" for position in range(len(layout.names))},
            "skip": layout.skip,
            "separator": layout.separator,
            "quote": '"' if layout.quoted else "",
            "escape": layout.escape if layout.quoted else "",
        },
    )
    faults = sql.execute(
        "SELECT line, error_type, csv_line FROM faults "
        "WHERE NOT regexp_full_match(csv_line, ?) ORDER BY line LIMIT 1",
        [rf'(\s|"|{re.escape(layout.separator)})*'],
    ).fetchall()
    if not faults:
        return None
    line, kind, content = faults[0]
    shown = repr(content.strip()[:80])
    if kind.startswith(("UNQUOTED", "LINE SIZE", "INVALID STATE")):  # no one line is too long
        return line, f"a quotation mark opens a value and none ends it: {shown}. {_QUOTING}"
    return line, (
        f"{kind.lower()}, where the file has {len(layout.names)} columns "
        f"separated by {layout.separator!r}: {shown}. Mend or remove the line."
    )


def _reconcile(
    sql: Connection, name: str, text: Path, layout: TextLayout, lines: int
) -> tuple[int, str] | None:
    """Checks that each of the `lines` is a row, is blank, or continues a value of the row above."""
    counts = f"SELECT (SELECT count(*) FROM {name}) + (SELECT count(DISTINCT line) FROM faults)"
    left = lines - sql.execute(counts).fetchall()[0][0]
    if left <= 0 and len(layout.names) > 1:  # with one column, even an empty line is a row
        return None
    broken = f"""SELECT * FROM (SELECT *, row_number() OVER () - 1 FROM {name})
        WHERE contains({_all(layout)}, chr(10))"""
    for batch in stream(sql, broken, 2**16 // len(layout.names) + 1):
        for *cells, row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            values = [cell or "" for cell in cells]
            left -= sum(len(re.findall("\n+", value)) for value in values)
            if _holds_rows(values, layout.separator):
                last = layout.line_of(text, row, as_scanned=True)
                return last - "".join(values).count("\n"), (
                    f"a quotation mark makes one value of the lines from here to line {last}, "
                    f"which look like rows. {_QUOTING} If they are one value, give the table as "
                    "Parquet or JSON Lines."
                )
    if left > 0:
        return 0, f"{left:,} of its {lines:,} lines could not be read as rows. {_HEADER}"
    return None


def _holds_rows(values: Sequence[str], separator: str) -> bool:
    """Whether a value with line breaks is more likely the rows between two stray quotation marks.

    Its lines are rows if they are as wide as a row, and look like the row in the other columns.
    """
    for at, value in enumerate(values):
        if "\n" not in value:
            continue
        first, *rest = (line.split(separator) for line in value.split("\n"))
        rest[-1] += values[at + 1 :]
        rest = [line for line in rest if line != [""]]
        whole = [line for line in rest if len(line) == len(values)]
        if len(whole) <= 2 and at + len(first) < len(values):
            continue
        if 2 * sum(_look_alike(values, line, at) for line in whole) >= len(rest) > 0:
            return True
    return False


def _look_alike(row: Sequence[str], line: Sequence[str], but_for: int) -> bool:
    def shape(value: str) -> tuple[bool, ...]:
        return value.isdigit(), any(map(str.isdigit, value)), " " in value

    pairs = [(a, b) for at, (a, b) in enumerate(zip(row, line, strict=True)) if at != but_for]
    alike = [shape(a.strip()) == shape(b.strip()) for a, b in pairs if a and b]
    return 2 * sum(alike) >= len(alike)
