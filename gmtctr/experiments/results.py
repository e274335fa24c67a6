"""What a run records of its job: the figures, and the scores of the test rows."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gmtctr.data.dataset import PARTS, TEST, TEST_ROWS, VALID, Dataset
from gmtctr.experiments.cautions import miscalibrated, too_few
from gmtctr.experiments.settings import Job
from gmtctr.inference.assessment import assess, columns_of
from gmtctr.metrics import weights_of
from gmtctr.training.fit import Fit


def row_counts(dataset: Dataset) -> dict[str, int]:
    return {name: int((dataset.log.part == part).sum()) for part, name in enumerate(PARTS)}


def metrics_of(
    job: Job, dataset: Dataset, fit: Fit, scores: dict[int, np.ndarray]
) -> dict[str, Any]:
    """`scores` are those of each held-out part."""
    log, reads = dataset.log, job.reads()
    figures = {part: assess(dataset, log, log.rows_of(part), own) for part, own in scores.items()}
    metrics: dict[str, Any] = {
        "model": job.model.name,
        "data": job.data.name,
        "seed": job.seed,
        "rows": row_counts(dataset),
        "valid": figures.get(VALID),
        "test": figures.get(TEST),
        "visibility": job.visibility_in(dataset).mode,
        "delay": job.delay,
        "reads_history": reads.graph,
        "reads_neighbourhood": reads.neighbourhood,
        "sampled_negatives": not job.data.labelled,
        "parameters": fit.model.parameters,
        "train_seconds": fit.seconds,
        "train_rows_per_second": fit.rows / fit.seconds if fit.rows else 0.0,
        "best": fit.best,
        "curve": fit.curve,
    }
    sampled = metrics["sampled_negatives"]
    return metrics | {"warnings": _warnings(job, dataset, figures, sampled) if figures else []}


def _warnings(
    job: Job, dataset: Dataset, figures: dict[int, dict[str, Any]], sampled: bool
) -> list[str]:
    log, found = dataset.log, []
    for number, target in enumerate(["", *figures[TEST].get("targets", ())]):
        for part, name in ((VALID, "validation"), (TEST, "test")):
            own = figures[part]["targets"][target] if target else figures[part]
            rows = log.rows_of(part)
            rows = rows[log.labels_of(number)[rows] >= 0]
            label, weight = log.labels_of(number)[rows], weights_of(log.weight, rows)
            found += too_few(own, label, name, target)
            if part == TEST and not sampled:
                found += miscalibrated(own, label, weight, job.variant or job.model.name, target)
    return found


def predictions_of(dataset: Dataset, data_folder: Path, scores: np.ndarray) -> pa.Table:
    """The test rows as they were given, with the labels and scores of every target."""
    given, log = pq.ParquetFile(data_folder / TEST_ROWS).read(), dataset.log
    rows = given["#row"].to_numpy()
    own = columns_of(scores[np.searchsorted(log.rows_of(TEST), rows)])
    columns = {name: given[name] for name in given.column_names if name != "#row"}
    if log.weight is not None:
        columns["weight"] = pa.array(log.weight[rows])
    columns["score"] = pa.array(own[0])
    for number, target in enumerate(dataset.settings.further_targets[: len(own) - 1], start=1):
        label = log.labels_of(number)[rows]
        columns[f"label_{target.name}"] = pa.array(label, mask=label < 0)
        columns[f"score_{target.name}"] = pa.array(own[number])
    return pa.table(columns)
