"""One job: from its settings to a finished run folder."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import PARTS, TEST, VALID, Dataset
from gmtctr.data.prepare import TEST_ROWS, prepare
from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError
from gmtctr.graph.build import cached_graph
from gmtctr.graph.graph import Graph, GraphView
from gmtctr.models.lightgbm import Trees
from gmtctr.runs.assessment import assess
from gmtctr.runs.folder import write_run
from gmtctr.runs.scorers import build_model, score_rows
from gmtctr.runs.setup import Setup
from gmtctr.storage import refuse_occupied
from gmtctr.training.board import Watch, board
from gmtctr.training.boosting import fit_trees
from gmtctr.training.fit import Fit
from gmtctr.training.loop import fit_network
from gmtctr.training.settings import TrainerSettings

log = logging.getLogger(__name__)


class Job(Setup):
    data: DataSettings
    trainer: TrainerSettings = TrainerSettings()
    variant: str | None = None  # what reports call this job, in place of its model's name


def open_loader(job: Job) -> tuple[Loader, Path, Path | None]:
    """A job's loader, and the cache folders of its data and its graph."""
    data_folder = prepare(job.data)
    dataset, reads = Dataset.load(data_folder), job.reads()
    visibility = job.visibility_in(dataset)
    graph_folder = cached_graph(data_folder, dataset, job.graph) if reads.graph else None
    view = GraphView(Graph.load(graph_folder), job.graph, visibility) if graph_folder else None
    return Loader(dataset, view, reads, job.seed), data_folder, graph_folder


def run_job(job: Job, out: Path) -> dict[str, Any]:
    """Train, write the run to `out`, and return its metrics."""
    refuse_occupied(out)
    device, threads = _device(job.trainer.device), torch.get_num_threads()
    loader, data_folder, graph_folder = open_loader(job)
    dataset = loader.dataset
    rows = {name: int((dataset.log.part == part).sum()) for part, name in enumerate(PARTS)}
    _introduce(job, dataset, rows)
    try:
        torch.set_num_threads(job.trainer.threads or threads)
        with board(job.trainer.tensorboard, out) as watch:
            fit = _fit(job, loader, device, watch)
        valid, test = dataset.log.rows_of(VALID), dataset.log.rows_of(TEST)
        scores = [score_rows(fit.scorer, loader, dataset.log, part) for part in (valid, test)]
    finally:
        torch.set_num_threads(threads)

    metrics = {
        "model": job.model.name,
        "data": job.data.name,
        "seed": job.seed,
        "rows": rows,
        "valid": assess(dataset, dataset.log, valid, scores[0]),
        "test": assess(dataset, dataset.log, test, scores[1]),
        "visibility": job.visibility_in(dataset).mode,
        "delay": job.delay,
        "reads_history": loader.reads.graph,
        "reads_neighbourhood": loader.reads.neighbourhood,
        "sampled_negatives": job.data.label is None,
        "parameters": fit.scorer.parameters,
        "train_seconds": fit.seconds,
        "train_rows_per_second": fit.rows / fit.seconds,
        "curve": fit.curve,
    }
    given = pq.ParquetFile(data_folder / TEST_ROWS).read()
    score = pa.array(scores[1][np.searchsorted(test, given["#row"].to_numpy())])
    predictions = given.drop_columns("#row").append_column("score", score)
    config = job.model_dump(mode="json")
    refuse_occupied(out)
    write_run(out, config, fit.scorer, data_folder, graph_folder, metrics, predictions)
    return metrics


def _fit(job: Job, loader: Loader, device: torch.device, watch: Watch) -> Fit:
    torch.manual_seed(job.seed)
    model = build_model(job.model, loader.inputs)
    if isinstance(model, Trees):
        return fit_trees(model, loader, job.seed, watch)
    if first := model.pretraining():
        fit_network(first, loader, job.trainer, job.seed, device)
        model.adopt(first)
    return fit_network(model, loader, job.trainer, job.seed, device, watch)


def _device(name: str) -> torch.device:
    count = torch.cuda.device_count()
    known = ["cpu", *["cuda"] * bool(count), *(f"cuda:{number}" for number in range(count))]
    if name not in ("auto", *known):
        raise InputError(
            f"trainer.device: there is no '{name}' here. Choose from: {', '.join(known)}."
        )
    return torch.device(known[bool(count)] if name == "auto" else name)


def _introduce(job: Job, dataset: Dataset, rows: dict[str, int]) -> None:
    counts = " / ".join(f"{count:,}" for count in rows.values())
    log.info(f"{job.variant or job.model.name} on {job.data.name}, seed {job.seed}: {counts} rows")
    for kind in ("categorical", "list", "numeric"):
        if names := [field.name for field in dataset.fields if field.kind == kind]:
            more = f" and {len(names) - 8} more" if len(names) > 8 else ""
            log.info(f"  {kind}: {', '.join(names[:8])}{more}")
    for note in dataset.notes:
        log.info(f"  {note}")
