"""Writes scored rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gmtctr.data.layout import plain_name
from gmtctr.errors import InputError
from gmtctr.storage import staged


def check_output(output: Path, source: Path | pd.DataFrame) -> None:
    if output.is_dir():
        raise InputError(f"output={output} is a folder. Name a file, such as scores.csv.")
    if output.exists() and isinstance(source, Path) and source.exists() and output.samefile(source):
        raise InputError(f"output={output} would overwrite the input. Name another file.")


def with_scores(rows: pa.Table, column: str, scores: np.ndarray) -> pa.Table:
    if plain_name(column) in map(plain_name, rows.column_names):
        raise InputError(f"The input has a column '{column}' already. Add column=NAME for ours.")
    return rows.append_column(column, pa.array(scores))


def write_table(rows: pa.Table, output: Path) -> None:
    """As Parquet, JSON Lines, TSV or CSV, by the file's name."""
    with staged(output) as draft:
        if output.suffix.lower() in (".parquet", ".pq"):
            pq.write_table(rows, draft)
        elif output.suffix.lower() in (".jsonl", ".ndjson"):
            with draft.open("w", encoding="utf-8") as file:
                for batch in rows.to_batches(max_chunksize=10_000):
                    for row in batch.to_pylist():
                        print(json.dumps(row, ensure_ascii=False, default=str), file=file)
        else:
            separator = "\t" if ".tsv" in (suffix.lower() for suffix in output.suffixes) else ","
            flat = pa.table([_flat(column) for column in rows.columns], rows.column_names)
            flat.to_pandas(types_mapper=pd.ArrowDtype).to_csv(draft, sep=separator, index=False)


def _flat(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists in the form in which they are read from text."""
    if not pa.types.is_list(column.type) or pa.types.is_nested(column.type.value_type):
        return column
    return pc.binary_join(column.cast(pa.list_(pa.string())), "|")
