"""Writes scored rows."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gmtctr.errors import InputError
from gmtctr.io.cells import TEXT
from gmtctr.io.formats.unpacking import PACKED, packing
from gmtctr.io.formulas import marked
from gmtctr.io.names import plain_name
from gmtctr.storage import PRIVATE, check_writable, file_digest, scratch_folder, staged
from gmtctr.storage.mirror import is_copy, send, shown, staging

_UNWRITTEN = (".xlsx", ".xls", ".ods", ".feather", ".arrow", ".orc", ".avro", ".pkl", ".zip")
_SIGNED = "user.gmtctr.scores"
# Python 3.11 quotes a value for a line break only if that ends rows. No text has a lone surrogate.
_ROW_END = "\r\udfff\n"
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def check_output(output: Path, inputs: Iterable[Path | pd.DataFrame] = ()) -> None:
    """Only what `write_scores` wrote may be replaced, and not if it has become one of `inputs`."""
    if output.suffix.lower() in _UNWRITTEN:
        raise InputError(f"output={output}: name a .csv, .tsv, .json, .jsonl or .parquet file.")
    if output.is_dir():
        raise InputError(f"output={output} is a folder. Name a file, such as scores.csv.")
    if is_stream(output):
        return
    check_writable(output)
    if not (output.exists() and output.stat().st_size):
        return
    if any(isinstance(file, Path) and output.samefile(file) for file in inputs):
        raise InputError(f"output={output} would overwrite the input. Name another file.")
    if _signature(output) != file_digest(output).encode():
        raise InputError(
            f"output={output} exists, and is not as gmtctr predict left it. Name another file, "
            "or delete this one."
        )


def write_scores(parts: Iterator[pa.Table], output: Path, access: int) -> None:
    """Like `write_parts`, and signs the file with its checksum, so that it may be replaced."""
    write_parts(parts, output, access)
    if is_stream(output):
        return
    send(output)
    digest = file_digest(output).encode()
    with suppress(AttributeError, OSError):  # the system or the disk has no extended attributes
        if not is_copy(output):
            os.setxattr(output, _SIGNED, digest)
            return
    with staging(_beside(output)) as file, staged(file, access) as draft:
        draft.write_bytes(digest)


def _signature(output: Path) -> bytes | None:
    with suppress(AttributeError, OSError):
        return os.getxattr(output, _SIGNED)
    with staging(_beside(output)) as file:
        return file.read_bytes() if file.is_file() else None


def _beside(output: Path) -> Path:
    return Path(shown(output)).with_name(f".{output.name}.gmtctr")


def is_stream(output: Path) -> bool:
    """Whether it is written to and not replaced: a pipe, a device, or standard output."""
    opened = re.match(r"/dev/(stdout|stderr|fd/)|/proc/self/fd/", output.as_posix())
    return output.exists() and (bool(opened) or not output.is_file())


@contextmanager
def _draft(output: Path, access: int) -> Iterator[Path]:
    """A file to fill, which reaches `output` only once it is whole."""
    if is_stream(output):
        with scratch_folder() as folder:
            yield (draft := folder / output.name)
            with draft.open("rb") as whole, output.open("ab") as stream:
                shutil.copyfileobj(whole, stream)
        return
    with staged(output, access) as draft:
        yield draft
        if output.exists():
            shutil.copymode(output, draft)


def check_column(column: str, present: Iterable[str]) -> None:
    if plain_name(column) in map(plain_name, present):
        raise InputError(f"The input has a column '{column}' already. Add column=NAME for ours.")


def write_parts(parts: Iterator[pa.Table], output: Path, access: int = PRIVATE) -> None:
    """One or more, end to end: as Parquet, JSON, JSON Lines, TSV or CSV, by the file's name."""
    suffix = output.suffix.lower()
    kind = Path(output.stem).suffix.lower() if suffix in PACKED else suffix
    with _draft(output, access) as draft:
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
        columns = [_flat(column) for column in rows.columns]
        columns = [
            marked(column) if column.type in (pa.string(), TEXT) else column for column in columns
        ]
        names = marked(pa.array(rows.column_names, TEXT)).to_pylist()
        frame = pa.table(columns, names).to_pandas(types_mapper=pd.ArrowDtype)
        text = frame.to_csv(sep=separator, index=False, header=not later, lineterminator=_ROW_END)
        file.write(text.replace(_ROW_END, os.linesep).encode())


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
