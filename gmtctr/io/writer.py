"""Writes scored rows."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gmtctr.errors import InputError
from gmtctr.io.names import plain_name
from gmtctr.io.reader import open_reader
from gmtctr.io.settings import FileSettings
from gmtctr.storage import check_writable, staged

_UNWRITTEN = (".xlsx", ".xls", ".ods", ".feather", ".arrow", ".orc", ".avro", ".pkl", ".zip")


def check_output(output: Path, source: Path | pd.DataFrame, column: str = "score") -> None:
    """Only a file that has `column`, from an earlier call, may be replaced."""
    check_writable(output)
    if output.suffix.lower() in _UNWRITTEN:
        raise InputError(f"output={output}: name a .csv, .tsv, .json, .jsonl or .parquet file.")
    if output.is_dir():
        raise InputError(f"output={output} is a folder. Name a file, such as scores.csv.")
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


def check_column(column: str, present: Iterable[str]) -> None:
    if plain_name(column) in map(plain_name, present):
        raise InputError(f"The input has a column '{column}' already. Add column=NAME for ours.")


def write_parts(parts: Iterator[pa.Table], output: Path) -> None:
    """One or more, end to end: as Parquet, JSON, JSON Lines, TSV or CSV, by the file's name."""
    kind = Path(re.sub(r"\.(gz|bz2|zst)$", "", output.name.lower())).suffix
    with staged(output) as draft:
        if kind in (".parquet", ".pq"):
            first = next(parts)
            with pq.ParquetWriter(draft, first.schema) as writer:
                for rows in chain([first], parts):
                    writer.write_table(rows)
        elif kind in (".json", ".jsonl", ".ndjson"):
            _write_json(parts, draft, as_array=kind == ".json")
        else:
            separator = "\t" if kind == ".tsv" else ","
            for later, rows in enumerate(parts):
                flat = pa.table([_flat(column) for column in rows.columns], rows.column_names)
                frame = flat.to_pandas(types_mapper=pd.ArrowDtype)
                frame.to_csv(draft, sep=separator, index=False, mode="a", header=not later)


def _write_json(parts: Iterator[pa.Table], path: Path, as_array: bool) -> None:
    start, between, end = (b"[\n", b",\n", b"\n]\n") if as_array else (b"", b"\n", b"\n")
    records = chain.from_iterable(b.to_pylist() for rows in parts for b in rows.to_batches(10_000))
    with pa.output_stream(path, buffer_size=2**16) as file:
        file.write(start)
        for number, row in enumerate(records):
            file.write(between * bool(number))
            file.write(json.dumps(row, ensure_ascii=False, default=str).encode())
        file.write(end)


def _flat(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists in the form in which they are read from text."""
    if not pa.types.is_list(column.type) or pa.types.is_nested(column.type.value_type):
        return column
    return pc.binary_join(column.cast(pa.list_(pa.string())), "|")
