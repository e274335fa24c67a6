"""Loads files of any format, or a DataFrame, into tables."""

import glob
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import duckdb
import pandas as pd

from gmtctr.errors import InputError, suggest
from gmtctr.io.cells import HIVE_NULL, Cells
from gmtctr.io.formats.delimited import load_delimited
from gmtctr.io.formats.json_records import load_json
from gmtctr.io.formats.sheets import SHEETS, load_sheet
from gmtctr.io.formats.unpacking import PACKED, decode, unpack
from gmtctr.io.frames import GIVEN, cells_of, source_of, with_flat_arrays, with_index
from gmtctr.io.layout import check_width, find_layout
from gmtctr.io.names import by_plain_name, plain_name
from gmtctr.io.part import Column, FilePart, typed_part
from gmtctr.io.settings import Derived, FileSettings
from gmtctr.io.table import Table
from gmtctr.quota import usable_cores
from gmtctr.storage import NO_ROOM, scratch_folder

_MEMORY, _THREADS = "2GB", 4  # of DuckDB, which needs more memory for each thread
_INTERRUPTED = ("Query interrupted", "Interrupted!")
_JSON = (".jsonl", ".ndjson", ".json")
_DELIMITED = (".csv", ".tsv")
_UNREAD = (".avro", ".orc", ".feather", ".arrow", ".pkl", ".tar", ".tgz", ".7z", ".rar", *PACKED)
# Types that DuckDB can join as one, where a column has one in this part and another in that.
_FAMILIES = {
    "number": r"U?\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*|BOOLEAN",
    "time": r"DATE|TIMESTAMP.*",
}


def folder_values(file: Path) -> dict[str, str]:
    """What folders such as dt=2024-03-04/ say of the rows in them."""
    pairs = (folder.partition("=") for folder in file.parent.parts)
    return {k: "" if v == HIVE_NULL else unquote(v) for k, equals, v in pairs if k and equals}


def folder_columns(files: Sequence[Path]) -> list[str]:
    """The keys of folders that tell `files` apart."""
    found = [folder_values(file) for file in files]
    shared = [key for key in found[0] if all(key in values for values in found)]
    return [key for key in shared if len({values[key] for values in found}) > 1]


def check_columns(
    label: str, columns: Sequence[str], wanted: Sequence[str], derive: Mapping[str, Derived]
) -> None:
    check_width(label, len(columns))
    present = Counter(map(plain_name, columns))
    for column in wanted:
        column = column if plain_name(column) in present else source_of(column, derive)
        if plain_name(column) not in present:
            raise InputError(f"{label} has no column '{column}'. {suggest(column, columns)}")
        if present[plain_name(column)] > 1:
            raise InputError(f"{label} has two columns named '{column}'. Rename one.")


class Reader:
    """Holds the tables that it has read, on disk where memory is short."""

    def __init__(self, scratch: Path, derive: Mapping[str, Derived], encoding: str | None) -> None:
        self.scratch, self._encoding = scratch, encoding or "utf-8"
        self._derive = by_plain_name(derive)
        self._names = (f"t{number}" for number in count())
        self.labels: dict[Path, str] = {}  # what messages call our own files, in place of a path
        self._piped: dict[Path, Path] = {}
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "temp_directory": str(scratch / "spill"),
            "max_temp_directory_size": "1000TB",  # the disk's own error is the clearer one
            "memory_limit": os.environ.get("GMTCTR_READER_MEMORY") or _MEMORY,
            "threads": min(usable_cores(), _THREADS),
        }
        try:
            self.connection = duckdb.connect(config=config)
        except duckdb.ParserException:
            raise InputError("GMTCTR_READER_MEMORY must be a size, such as 8GB.") from None
        self.connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    def read(
        self,
        sources: Sequence[Path | pd.DataFrame],
        settings: FileSettings,
        wanted: Sequence[str],
        keep_blank: bool = False,
    ) -> Table:
        """The rows of `sources` in order. Each must have the `wanted` columns."""
        parts = [self._part(source, settings, wanted, keep_blank) for source in sources]
        slots: dict[str, str] = {}  # queries use these stand-ins, never a user's own text
        places: dict[str, dict[int, int]] = {}  # by slot: its position in each part that has it
        for number, part in enumerate(parts):
            seen = {""}
            for position, column in enumerate(part.columns):
                key = plain_name(column.name)
                seen.add(key := f"\0{position}" if key in seen else key)
                places.setdefault(slots.setdefault(key, f"c{len(slots)}"), {})[number] = position
        headers, fields, objects = dict[str, str](), dict[str, str](), set()
        picks: list[list[str]] = [[] for _ in parts]
        for slot, at in places.items():
            columns = {number: parts[number].columns[position] for number, position in at.items()}
            names = fields if all(column.is_field for column in columns.values()) else headers
            names[slot] = next(iter(columns.values())).name
            if any(column.is_object for column in columns.values()):
                objects.add(slot)
            values = _of_one_type(columns, parts)
            for number, picked in enumerate(picks):
                picked.append(f"{values.get(number, 'NULL')} AS {slot}")
        name = next(self._names)
        selects = (
            f"SELECT {', '.join(p)} FROM {t.name}" for p, t in zip(picks, parts, strict=True)
        )
        self.connection.execute(f"CREATE VIEW {name} AS {' UNION ALL BY NAME '.join(selects)}")

        def cells(slot: str, size: int) -> Iterator[Cells]:
            """Reads each source apart, as the view would give a column one type for all."""
            for number, part in enumerate(parts):
                yield from part.cells(places[slot].get(number), size)

        origins = [part.origin for part in parts]
        table = Table(self.connection, name, slots, headers, origins, self._derive, cells)
        return replace(table, fields=fields, objects=frozenset(objects))

    def _part(
        self,
        source: Path | pd.DataFrame,
        settings: FileSettings,
        wanted: Sequence[str],
        keep_blank: bool,
    ) -> FilePart:
        sought = [*wanted, *(source_of(column, self._derive) for column in wanted)]
        source = GIVEN.get(source, source) if isinstance(source, Path) else source
        label, folders = "the DataFrame", {}
        try:
            if isinstance(source, pd.DataFrame):
                part = self._load_frame(with_index(source), label)
            else:
                label = self.labels.get(source, str(source))
                folders = {plain_name(k): (k, v) for k, v in folder_values(source).items()}
                # Neither a folder's name nor an object's field shows in a header.
                inside = [c for c in wanted if plain_name(c) not in folders]
                inside = [c for c in inside if "." not in source_of(c, self._derive)]
                part = self._load_file(source, label, settings, inside, sought, keep_blank)
        except duckdb.Error as error:
            _name_cause(error)
            cause = re.sub(r' in file ".*?"', "", str(error).splitlines()[0])  # our own copy
            raise InputError(f"{label} cannot be read: {cause}") from None
        present = {plain_name(column.name) for column in part.columns}
        for key, column in {plain_name(column): column for column in sought}.items():
            if key in folders and key not in present:
                part.add_text(folders[key][0], "?", folders[key][1])
            elif key not in present:
                part.add_field(column)
        check_columns(label, [column.name for column in part.columns], wanted, self._derive)
        return part

    def _load_frame(self, rows: pd.DataFrame, label: str) -> FilePart:
        check_width(label, rows.shape[1])
        frame = rows.copy(deep=False)
        for position, (_, cells) in enumerate(frame.items()):
            if cells.dtype.kind == "m":  # as an interval, it could not be stored in Parquet
                frame.isetitem(position, cells.dt.total_seconds().array)
            elif cells.dtype == object and "mixed" in pd.api.types.infer_dtype(cells):
                frame.isetitem(position, with_flat_arrays(cells, label))
        self.connection.from_df(frame).create(name := next(self._names))
        part = typed_part(self.connection, name, label)
        for at, (column, (_, cells)) in enumerate(zip(part.columns, rows.items(), strict=False)):
            # Python's objects keep their own types, where DuckDB would give them all one.
            mixed = cells.dtype == object and pd.api.types.infer_dtype(cells) != "string"
            if mixed and not column.kind.startswith(("STRUCT", "MAP")):
                held = partial(cells_of, cells, column.name, part.origin)
                part.columns[at] = replace(column, held=held)
        return part

    def _load_file(
        self,
        source: Path,
        label: str,
        settings: FileSettings,
        needed: Sequence[str],
        sought: Sequence[str],
        keep_blank: bool,
    ) -> FilePart:
        sql, name = self.connection, next(self._names)
        file, suffix = self._regular(source), source.suffix.lower()
        unpacked, text = self.scratch / f"{name}.unpacked", self.scratch / f"{name}.txt"
        with file.open("rb") as content:
            if content.read(24) == b"version https://git-lfs.":
                raise InputError(f"{label} is only a Git LFS pointer. Run git lfs pull beside it.")
        if suffix in PACKED and not _is_parquet(file):  # Parquet is compressed within
            file, suffix = unpacked, Path(unpack(file, unpacked, label)).suffix.lower()
        if _is_parquet(file):
            query = f"CREATE TABLE {name} AS FROM read_parquet(?, hive_partitioning = false)"
            sql.execute(query, [glob.escape(str(file))])
            return typed_part(sql, name, label)
        if suffix in SHEETS:
            return load_sheet(sql, name, file, label, sought, settings.columns, keep_blank)
        if suffix in _UNREAD:
            raise InputError(
                f"{label}: {suffix} files are not read. Give Parquet, CSV, JSON Lines or .xlsx."
            )
        decode(file, text, settings.encoding or self._encoding, label)
        unpacked.unlink(missing_ok=True)
        if suffix in _JSON or (suffix not in _DELIMITED and _starts_as_json(text)):
            return load_json(sql, name, text, label)
        layout = find_layout(text, label, sought, settings.columns, settings.separator)
        check_columns(label, layout.names, needed, self._derive)  # before a long file is read
        return load_delimited(sql, name, text, label, replace(layout, keep_blank=keep_blank))

    def _regular(self, source: Path) -> Path:
        """The file itself; or a copy of what a pipe gives, which it gives only once."""
        if not source.is_file() and source not in self._piped:
            copy = self.scratch / f"{next(self._names)}.piped"
            with source.open("rb") as old, copy.open("wb") as new:
                shutil.copyfileobj(old, new)
            self._piped[source] = copy
        return self._piped.get(source, source)


def _of_one_type(columns: Mapping[int, Column], parts: Sequence[FilePart]) -> dict[int, str]:
    """Expressions that can stand in one column, for the `columns` of some of the `parts`."""

    def family(column: Column) -> str:
        kind = column.kind.removesuffix("[]")
        name = next((name for name, form in _FAMILIES.items() if re.fullmatch(form, kind)), kind)
        return name + "[]" * column.is_list

    if len(set(map(family, columns.values()))) > 1:  # a part with no values has no type
        filled = {n: column for n, column in columns.items() if parts[n].has_values(column)}
        columns = filled or dict([next(iter(columns.items()))])
    shapes = {column.is_list: (parts[n].origin.label, column.name) for n, column in columns.items()}
    if len(shapes) > 1:
        raise InputError(
            f"Column '{shapes[True][1]}' holds lists in {shapes[True][0]}, but not in "
            f"{shapes[False][0]}. Write it alike in both: as lists, or as text such as a|b."
        )
    alike = len(set(map(family, columns.values()))) == 1
    cast = "" if alike else "::VARCHAR" + "[]" * (True in shapes)
    return {number: f"({column.value}){cast}" for number, column in columns.items()}


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _starts_as_json(text: Path) -> bool:
    """For a file whose name does not tell its format, such as part-00000 or a pipe."""
    with text.open("rb") as file:
        return bool(re.match(rb'\s*(\[\s*)?\{\s*"', file.read(1000)))


def _name_cause(error: Exception) -> None:
    """Tells Ctrl-C or a lack of disk or memory, which DuckDB gives in words, from a faulty file."""
    if isinstance(error, duckdb.InterruptException) or str(error).endswith(_INTERRUPTED):
        raise KeyboardInterrupt from None
    for code in NO_ROOM:
        if str(error).partition("\n")[0].endswith(os.strerror(code)):
            raise OSError(code, os.strerror(code)) from None
    if "Out of Memory Error" in str(error):
        raise InputError(
            "The files have too many columns, or too long values, for the reader's memory. Set "
            f"GMTCTR_READER_MEMORY to more than {os.environ.get('GMTCTR_READER_MEMORY', _MEMORY)}."
        ) from None


@contextmanager
def open_reader(derive: Mapping[str, Derived], encoding: str | None = None) -> Iterator[Reader]:
    with scratch_folder() as scratch:
        reader = Reader(scratch, derive, encoding)
        with reader.connection:
            try:
                yield reader
            except (duckdb.Error, OSError, RuntimeError) as error:  # Arrow's form is OSError
                _name_cause(error)
                raise
