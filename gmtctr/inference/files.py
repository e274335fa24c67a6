"""Scores the rows of a file of any length."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from gmtctr.errors import InputError
from gmtctr.inference.scorer import Scorer
from gmtctr.io.finding import files_of, find_files
from gmtctr.io.lakes import table_versions
from gmtctr.io.writer import check_column, check_output, write_scores
from gmtctr.storage import access_of
from gmtctr.storage.objects import located, url_of

log = logging.getLogger(__name__)


def predict_rows(
    scorer: Scorer,
    source: Path | pd.DataFrame,
    output: Path | None,
    column: str,
    collect: Callable[[pa.Table], object] = len,
) -> None:
    """Give the rows their scores in `column`, and pass each part to `collect` and to `output`."""
    if output is not None:
        check_target(scorer, source, output)
    with scorer.reading(source) as table:
        names = scorer.dataset.settings.score_columns(column)
        for name in names:
            check_column(name, table.columns)
        scorer.warn_if_untimed(table)
        scores = scorer.score(table)
        if others := np.count_nonzero(np.isnan(scores[:, 0])):
            log.info(f"{others:,} lines are no impressions, so their scores are empty.")

        def parts() -> Iterator[pa.Table]:
            start = 0
            for rows in table.batches():
                scored, part_scores = rows, scores[start : (start := start + len(rows))]
                for name, values in zip(names, part_scores.T, strict=True):
                    scored = scored.append_column(name, pa.array(values, from_pandas=True))
                yield scored

        deliver(parts(), scorer, source, output, collect)


def deliver(
    parts: Iterable[pa.Table],
    scorer: Scorer,
    source: Path | pd.DataFrame | None,
    output: Path | None,
    collect: Callable[[pa.Table], object],
) -> None:
    """Passes each part to `collect`, and to an `output` that is as private as run and source."""

    def collected() -> Iterator[pa.Table]:
        for part in parts:
            collect(part)
            yield part

    if output is None:
        deque(collected(), maxlen=0)
    else:
        write_scores(collected(), output, scorer.run.access & access_of(*files_of(source)))


def check_target(scorer: Scorer, source: Path | pd.DataFrame | None, output: Path) -> None:
    scorer.run.refuse_own_file(output)
    check_output(output, chain(files_of(source), _training_files(scorer)))


def _training_files(scorer: Scorer) -> Iterator[Path]:
    """The files of the run's log that are still there. One may have begun as a file of scores."""
    for path in scorer.dataset.settings.log_paths:
        with suppress(InputError):
            root = scorer.run.config["data"].get("root")
            if not (url_of(located(path, root)) or table_versions([path], root)):
                yield from find_files(path, root)
