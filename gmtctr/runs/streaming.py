"""Scores a file of any length into another."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from gmtctr.data.scored import check_column, with_scores, write_parts
from gmtctr.data.table import Table
from gmtctr.runs.loaded import LoadedRun


def score_file(run: LoadedRun, source: Path, output: Path, column: str) -> int:
    """Writes the rows of `source` with their scores, and returns how many they are."""
    with run.to_score(source) as table:
        check_column(column, table.columns)
        write_parts(_scored(table, column, run.score(table)), output)
        return len(table)


def _scored(table: Table, column: str, scores: np.ndarray) -> Iterator[pa.Table]:
    for rows in table.batches():
        yield with_scores(rows, column, scores[: len(rows)])
        scores = scores[len(rows) :]
