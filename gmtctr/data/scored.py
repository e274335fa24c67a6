"""Writes scored rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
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
    """As Parquet, TSV or CSV, by the file's name."""
    with staged(output) as draft:
        if output.suffix.lower() in (".parquet", ".pq"):
            pq.write_table(rows, draft)
        else:
            separator = "\t" if ".tsv" in (suffix.lower() for suffix in output.suffixes) else ","
            rows.to_pandas(types_mapper=pd.ArrowDtype).to_csv(draft, sep=separator, index=False)
