"""Scores a file of any length into another."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from gmtctr.inference.scorer import Scorer
from gmtctr.io.table import Table
from gmtctr.io.writer import check_column, with_scores, write_parts


def score_file(run: Scorer, source: Path, output: Path, column: str) -> int:
    """Writes the rows of `source` with their scores, and returns how many they are."""
    with run.to_score(source) as table:
        check_column(column, table.columns)
        write_parts(_scored(table, column, run.score(table)), output)
        return len(table)


def _scored(table: Table, column: str, scores: np.ndarray) -> Iterator[pa.Table]:
    for rows in table.batches():
        yield with_scores(rows, column, scores[: len(rows)])
        scores = scores[len(rows) :]
