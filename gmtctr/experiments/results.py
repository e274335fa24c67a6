"""What a run records of its job: the figures, and the scores of the test rows."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gmtctr.data.dataset import PARTS, TEST, TEST_ROWS, VALID, Dataset
from gmtctr.experiments.cautions import miscalibrated, too_few
from gmtctr.experiments.prepare import versions_of
from gmtctr.experiments.settings import Job
from gmtctr.inference.assessment import assess, columns_of, comparable
from gmtctr.inference.judged import EvaluationRows
from gmtctr.training.fit import Fit


def row_counts(dataset: Dataset) -> dict[str, int]:
    return {name: int((dataset.log.part == part).sum()) for part, name in enumerate(PARTS)}


def metrics_of(
    job: Job, dataset: Dataset, fit: Fit, scores: dict[int, np.ndarray], stale: np.ndarray | None
) -> dict[str, Any]:
    """`scores` are those of each held-out part, and `stale` the test's with no new events."""
    log, reads = dataset.log, job.reads()
    figures = {
        part: assess(dataset, log, log.rows_of(part), part_scores)
        for part, part_scores in scores.items()
    }
    return {
        "model": job.model.name,
        "data": job.data.name,
        "table_versions": versions_of(job.data),
        "seed": job.seed,
        "rows": row_counts(dataset),
        "valid": figures.get(VALID),
        "test": figures.get(TEST),
        "test_without_events": None
        if stale is None
        else assess(dataset, log, log.rows_of(TEST), stale),
        "visibility": job.visibility_in(dataset).mode,
        "delay": job.delay,
        "reads_history": job.needs_graph(job.data),
        "reads_neighbourhood": reads.neighbourhood,
        "sampled_negatives": not job.data.labelled,
        "parameters": fit.model.parameters,
        "train_seconds": fit.seconds,
        "train_rows_per_second": fit.rows / fit.seconds if fit.rows else 0.0,
        "best": fit.best,
        "curve": fit.curve,
        "warnings": _kept_weights(job, fit) + (_warnings(job, dataset, scores) if scores else []),
    }


def _kept_weights(job: Job, fit: Fit) -> list[str]:
    if not (job.init_from and fit.best[-1].get("epochs") == 0):
        return []
    cause = (
        f"Training did not beat them in {job.refit}"
        if job.refit
        else "No training beat them on the validation rows"
    )
    return [f"This run keeps the weights of {job.init_from}. {cause}, so only its data is new."]


def _warnings(job: Job, dataset: Dataset, scores: dict[int, np.ndarray]) -> list[str]:
    log, data, found = dataset.log, dataset.settings, []
    for number, score in enumerate(columns_of(scores[TEST])):
        target = data.target_names[number] if number else ""
        valid, test = (EvaluationRows.of(log, log.rows_of(part), number) for part in (VALID, TEST))
        score = comparable(score[test.label >= 0], data.negative_rate)
        valid, test = (rows.take(rows.label >= 0) for rows in (valid, test))
        found += too_few(valid, "validation", target) + too_few(test, "test", target)
        if data.labelled:
            found += miscalibrated(test, [score], job.variant or job.model.name, target)
    return found


def predictions_of(dataset: Dataset, data_folder: Path, scores: np.ndarray) -> pa.Table:
    """The test rows as they were given, with the labels and scores of every target."""
    given, log = pq.ParquetFile(data_folder / TEST_ROWS).read(), dataset.log
    rows = given["#row"].to_numpy()
    by_target = columns_of(scores[np.searchsorted(log.rows_of(TEST), rows)])
    columns = {name: given[name] for name in given.column_names if name != "#row"}
    if log.weight is not None:
        columns["weight"] = pa.array(log.weight[rows])
    columns["score"] = pa.array(by_target[0])
    for number, target in enumerate(
        dataset.settings.further_targets[: len(by_target) - 1], start=1
    ):
        label = log.labels_of(number)[rows]
        columns[f"label_{target.name}"] = pa.array(label, mask=label < 0)
        columns[f"score_{target.name}"] = pa.array(by_target[number])
    return pa.table(columns)
