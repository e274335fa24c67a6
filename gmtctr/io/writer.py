"""Writes scored rows."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gmtctr.errors import InputError
from gmtctr.io.formats.unpacking import PACKED, packing
from gmtctr.io.names import plain_name
from gmtctr.io.reader import open_reader
from gmtctr.io.settings import FileSettings
from gmtctr.storage import check_writable, scratch_folder, staged

_UNWRITTEN = (".xlsx", ".xls", ".ods", ".feather", ".arrow", ".orc", ".avro", ".pkl", ".zip")
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def check_output(output: Path, source: Path | pd.DataFrame, column: str = "score") -> None:
    """Only a file that has `column`, from an earlier call, may be replaced."""
    if output.suffix.lower() in _UNWRITTEN:
        raise InputError(f"output={output}: name a .csv, .tsv, .json, .jsonl or .parquet file.")
    if output.is_dir():
        raise InputError(f"output={output} is a folder. Name a file, such as scores.csv.")
    if is_stream(output):
        return
    check_writable(output)
    if output.exists() and isinstance(source, Path) and source.exists() and output.samefile(source):
        raise InputError(f"output={output} would overwrite the input. Name another file.")
    if output.exists() and output.stat().st_size:
        try:
            with open_reader({}) as reader:
                reader.read([output], FileSettings(path=""), [column])
        except InputError:
            raise InputError(
                f"output={output} exists and holds no earlier scores. Name another file."
            ) from None


def is_stream(output: Path) -> bool:
    """Whether it is written to and not replaced: a pipe, a device, or standard output."""
    opened = re.match(r"/dev/(stdout|stderr|fd/)|/proc/self/fd/", output.as_posix())
    return output.exists() and (bool(opened) or not output.is_file())


@contextmanager
def _draft(output: Path) -> Iterator[Path]:
    """A file to fill, which reaches `output` only once it is whole."""
    if is_stream(output):
        with scratch_folder() as folder:
            yield (draft := folder / output.name)
            with draft.open("rb") as whole, output.open("ab") as stream:
                shutil.copyfileobj(whole, stream)
        return
    with staged(output) as draft:
        if replaces := output.exists():
            draft.touch(0o600)  # or others could read a private file while it is written
        yield draft
        if replaces:
            shutil.copymode(output, draft)


def check_column(column: str, present: Iterable[str]) -> None:
    if plain_name(column) in map(plain_name, present):
        raise InputError(f"The input has a column '{column}' already. Add column=NAME for ours.")


def write_parts(parts: Iterator[pa.Table], output: Path) -> None:
    """One or more, end to end: as Parquet, JSON, JSON Lines, TSV or CSV, by the file's name."""
    suffix = output.suffix.lower()
    kind = Path(output.stem).suffix.lower() if suffix in PACKED else suffix
    with _draft(output) as draft:
        if kind in (".parquet", ".pq"):
            first = next(parts)
            with pq.ParquetWriter(draft, first.schema) as writer:
                for rows in chain([first], parts):
                    writer.write_table(rows)
            return
        with packing(draft, suffix) as file:
            if kind in (".json", ".jsonl", ".ndjson"):
                _write_json(parts, file, as_array=kind == ".json")
            else:
                _write_delimited(parts, file, "\t" if kind == ".tsv" else ",")


def _write_delimited(parts: Iterator[pa.Table], file: IO[bytes], separator: str) -> None:
    for later, rows in enumerate(parts):
        flat = pa.table([_flat(column) for column in rows.columns], rows.column_names)
        frame = flat.to_pandas(types_mapper=pd.ArrowDtype)
        file.write(frame.to_csv(sep=separator, index=False, header=not later).encode())


def _write_json(parts: Iterator[pa.Table], file: IO[bytes], as_array: bool) -> None:
    start, between, end = (b"[\n", b",\n", b"\n]\n") if as_array else (b"", b"\n", b"\n")
    records = chain.from_iterable(b.to_pylist() for rows in parts for b in rows.to_batches(10_000))
    file.write(start)
    for number, row in enumerate(records):
        file.write(between * bool(number) + _as_json(row).encode())
    file.write(end)


def _flat(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Lists and objects in the forms in which they are read from text."""
    if pa.types.is_list(column.type) and not pa.types.is_nested(column.type.value_type):
        lists = column.cast(pa.list_(pa.string())).combine_chunks()
        # One null would make the whole of a joined list null.
        filled = pa.ListArray.from_arrays(lists.offsets, lists.values.fill_null(""))
        return pc.binary_join(filled, "|")
    if pa.types.is_nested(column.type):
        cells = (None if cell is None else _as_json(cell) for cell in column.to_pylist())
        return pa.array(cells, pa.string())
    return column
