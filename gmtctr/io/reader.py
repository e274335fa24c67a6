"""Loads CSV, TSV, JSON Lines and Parquet files, or a DataFrame, into tables."""

import glob
import gzip
import os
import re
import shutil
import zlib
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
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from gmtctr.errors import InputError, suggest
from gmtctr.io.cells import Cells, holds
from gmtctr.io.frames import cells_of, with_index
from gmtctr.io.layout import check_width, find_layout
from gmtctr.io.names import by_plain_name, plain_name
from gmtctr.io.settings import Derived, FileSettings
from gmtctr.io.table import Origin, Table, stream
from gmtctr.io.text_files import load_delimited, load_json_lines
from gmtctr.storage import NO_ROOM, cached, file_digest, scratch_folder

_MEMORY, _THREADS = "2GB", 4  # of DuckDB, which needs more memory for each thread
_JSON = (".jsonl", ".ndjson", ".json")
_UNREAD = re.compile(r"\.(xlsx?|ods|zip|bz2|xz|zst|avro|orc|feather|pkl)")
# The types that `cells` has rules for. DuckDB spells out the others, such as structs.
_TYPED = re.compile(r"VARCHAR|U?BIGINT|U?INTEGER|FLOAT|DOUBLE|DECIMAL.*|DATE|TIMESTAMP.*")


def find_files(path: str, root: str | None = None) -> list[Path]:
    """The files that `path` stands for: itself, a folder's parts, or a pattern's matches."""
    base = Path(root or ".").expanduser()
    full = base / Path(path).expanduser()
    if full.is_file():
        return [full]
    pattern = str(Path(path).expanduser())
    matches = [full] if full.is_dir() else [base / p for p in glob.glob(pattern, root_dir=base)]  # noqa: PTH207
    found = [file for match in matches for file in _files_in(match)]
    if not found:
        hint = "The folder is empty." if full.is_dir() else "Check the path."
        raise InputError(f"No file at {full}. {hint}")
    return sorted(found)


def _files_in(path: Path) -> list[Path]:
    """Leaves out what tools put beside parts, such as _SUCCESS and .ipynb_checkpoints/."""
    if not path.is_dir():
        return [path]
    shown = (entry for entry in path.iterdir() if not entry.name.startswith((".", "_")))
    return [file for entry in shown for file in _files_in(entry)]


def folder_values(file: Path) -> dict[str, str]:
    """What folders such as dt=2024-03-04/ say of the rows in them."""
    pairs = (folder.partition("=") for folder in file.parent.parts)
    return {key: unquote(value) for key, equals, value in pairs if key and equals}


def folder_columns(files: Sequence[Path]) -> list[str]:
    """The keys of folders that tell `files` apart."""
    found = [folder_values(file) for file in files]
    shared = [key for key in found[0] if all(key in values for values in found)]
    return [key for key in shared if len({values[key] for values in found}) > 1]


def stored_frame(frame: pd.DataFrame) -> Path:
    """A Parquet file in the cache with the rows of `frame`, so that settings can name it."""
    with open_reader({}) as reader:
        file = reader.scratch / "DataFrame.parquet"
        pq.write_table(reader.read([frame], FileSettings(path=""), []).to_arrow(), file)

        def keep(folder: Path) -> None:
            file.rename(folder / file.name)

        return cached("frames", file_digest(file)[:20], keep) / file.name


class Reader:
    """Holds the tables that it has read, on disk where memory is short."""

    def __init__(self, scratch: Path, derive: Mapping[str, Derived], encoding: str | None) -> None:
        self.scratch, self._encoding = scratch, encoding or "utf-8"
        self._derive = by_plain_name(derive)
        self._names = (f"t{number}" for number in count())
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "temp_directory": str(scratch / "spill"),
            "max_temp_directory_size": "1000TB",  # the disk's own error is the clearer one
            "memory_limit": os.environ.get("GMTCTR_READER_MEMORY") or _MEMORY,
            "threads": min(os.cpu_count() or 1, _THREADS),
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
        slots: dict[str, str] = {}  # queries use these stand-ins, never a user's own text
        headers: dict[str, str] = {}
        origins, selects, parts = [], [], []
        for source in sources:
            name = next(self._names)
            if isinstance(source, pd.DataFrame):
                source = with_index(source)
            folders = folder_values(source) if isinstance(source, Path) else {}
            inside = [c for c in wanted if plain_name(c) not in map(plain_name, folders)]
            origin, columns = self._load(name, source, settings, inside, keep_blank)
            absent = set(map(plain_name, wanted)) - set(map(plain_name, columns))
            for key in [key for key in folders if plain_name(key) in absent]:
                added = f'"folder {len(columns)}"'
                self.connection.execute(f"ALTER TABLE {name} ADD COLUMN {added} VARCHAR")
                self.connection.execute(f"UPDATE {name} SET {added} = ?", [folders[key]])
                columns = [*columns, key]
            self._check_columns(origin.label, columns, wanted)
            positions, seen = {}, {""}
            for position, column in enumerate(columns):
                key = plain_name(column)
                key = f"#{position}" if key in seen else key
                seen.add(key)
                headers.setdefault(slots.setdefault(key, f"c{len(slots)}"), column)
                positions[slots[key]] = position
            origins.append(origin)
            picks = (f"#{position + 1} AS {slot}" for slot, position in positions.items())
            selects.append(f"SELECT {', '.join(picks)} FROM {name}")
            types = self.connection.table(name).types
            parts.append((partial(self._cells, name, source, origin, types), positions))
        name = next(self._names)
        self.connection.execute(f"CREATE VIEW {name} AS {' UNION ALL BY NAME '.join(selects)}")

        def cells(slot: str) -> Iterator[Cells]:
            """Each source is read apart, as the view would give a column one type for all."""
            for cells_at, positions in parts:
                yield from cells_at(positions.get(slot))

        return Table(self.connection, name, slots, headers, origins, self._derive, cells)

    def _cells(
        self, name: str, source: Any, origin: Origin, types: Sequence[Any], at: int | None
    ) -> Iterator[Cells]:
        """The column at a position of the table `name`, or empty cells where it has none."""
        kind = "" if at is None else str(types[at])
        value, plain = "NULL" if at is None else f"#{at + 1}", kind.removesuffix("[]")
        if isinstance(source, pd.DataFrame) and not plain.startswith(("STRUCT", "MAP")):
            column = source.iloc[:, at or 0]
            if kind and column.dtype == object and pd.api.types.infer_dtype(column) != "string":
                yield cells_of(column, str(column.name), origin)
                return
        if kind.endswith("]") or not _TYPED.fullmatch(kind):
            listed = (plain if _TYPED.fullmatch(plain) and "]" not in plain else "VARCHAR") + "[]"
            value += f"::{listed if kind.endswith(']') else 'VARCHAR'}"
        query = f"SELECT {value} FROM {name}"
        if at in origin.floats:
            query = f"SELECT {value}, f{at} FROM {name} POSITIONAL JOIN {name}_floats"
        for batch in stream(self.connection, query):
            places = None
            if at in origin.floats:
                places = np.arange(len(batch)) + len(batch) * holds(batch[1].is_valid())
            yield Cells(batch.columns, places)

    def _check_columns(self, label: str, columns: Sequence[str], wanted: Sequence[str]) -> None:
        check_width(label, len(columns))
        present = Counter(map(plain_name, columns))
        for column in wanted:
            if plain_name(column) not in present and plain_name(column) in self._derive:
                column = self._derive[plain_name(column)].source
            if plain_name(column) not in present:
                raise InputError(f"{label} has no column '{column}'. {suggest(column, columns)}")
            if present[plain_name(column)] > 1:
                raise InputError(f"{label} has two columns named '{column}'. Rename one.")

    def _load(
        self,
        name: str,
        source: Path | pd.DataFrame,
        settings: FileSettings,
        wanted: Sequence[str],
        keep_blank: bool,
    ) -> tuple[Origin, list[str]]:
        """Fills the table `name`, and returns where its rows are from and its column names."""
        label = "the DataFrame" if isinstance(source, pd.DataFrame) else str(source)
        encoding = settings.encoding or self._encoding
        try:
            if isinstance(source, pd.DataFrame):
                frame = source.copy(deep=False)
                for position, (_, cells) in enumerate(frame.items()):
                    if cells.dtype.kind == "m":  # as an interval, it could not be stored in Parquet
                        frame.isetitem(position, cells.dt.total_seconds().array)
                self.connection.from_df(frame).create(name)
            elif _UNREAD.fullmatch(source.suffix.lower()):
                raise InputError(
                    f"{label}: {source.suffix} files are not read. Give Parquet, or CSV or JSON "
                    "Lines, plain or as .gz."
                )
            elif _is_parquet(source):
                query = f"CREATE TABLE {name} AS FROM read_parquet(?, hive_partitioning = false)"
                self.connection.execute(query, [glob.escape(str(source))])
            elif source.name.lower().removesuffix(".gz").endswith(_JSON):
                return load_json_lines(
                    self.connection, name, self._decode(source, name, encoding), label
                )
            else:
                text = self._decode(source, name, encoding)
                rules = filter(None, (self._derive.get(plain_name(column)) for column in wanted))
                sought = [*wanted, *(rule.source for rule in rules)]
                layout = find_layout(text, label, sought, settings.columns, settings.separator)
                self._check_columns(label, layout.names, wanted)
                layout = replace(layout, keep_blank=keep_blank)
                return load_delimited(self.connection, name, text, label, layout)
        except duckdb.Error as error:
            _name_shortage(error)
            raise InputError(f"{label} cannot be read: {str(error).splitlines()[0]}") from None
        relation = self.connection.table(name)
        return Origin(label, relation.shape[0]), relation.columns

    def _decode(self, source: Path, name: str, encoding: str) -> Path:
        """A copy of `source` in UTF-8, with plain line ends."""
        text = self.scratch / f"{name}.txt"
        codec = "utf-8-sig" if plain_name(encoding) in ("utf_8", "utf8") else encoding
        opener = gzip.open if source.suffix.lower() == ".gz" else open
        try:
            with (
                opener(source, "rt", encoding=codec) as old,
                text.open("w", encoding="utf-8") as new,
            ):
                shutil.copyfileobj(old, new)
        except UnicodeError:
            raise InputError(
                f"{source} is not {encoding} text or Parquet. Save it as UTF-8, or name its "
                "encoding, as in data.encoding=cp1252 or utf-16 (encoding=... when scoring)."
            ) from None
        except (LookupError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{source} cannot be read: {error}.") from None
        return text


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _name_shortage(error: Exception) -> None:
    """Tells a lack of disk or of memory, which DuckDB gives in words alone, from a faulty file."""
    for code in NO_ROOM:
        if str(error).splitlines()[0].endswith(os.strerror(code)):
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
            except (duckdb.Error, OSError) as error:  # Arrow passes DuckDB's on as OSError
                _name_shortage(error)
                raise
