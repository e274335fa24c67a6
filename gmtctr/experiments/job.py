"""One job: from its settings to a finished run folder."""

import logging
import math
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from gmtctr.batches.loader import Loader
from gmtctr.batches.stored_counters import stored_counters
from gmtctr.data.dataset import PARTS, TEST, VALID, Dataset
from gmtctr.data.schema import TRIPLES
from gmtctr.errors import InputError
from gmtctr.experiments.compiling import compile_loader
from gmtctr.experiments.limits import check_machine, less_memory
from gmtctr.experiments.prepare import prepare, versions_of
from gmtctr.experiments.processes import Order, run_processes
from gmtctr.experiments.results import metrics_of, predictions_of, row_counts
from gmtctr.experiments.settings import Job, identity_of
from gmtctr.experiments.spans import span_of
from gmtctr.experiments.stages import fit_model
from gmtctr.experiments.staleness import can_go_stale, scores_without_events, stale_calibration
from gmtctr.graph.store.build import cached_graph, with_folds
from gmtctr.graph.store.graph import Graph, GraphView
from gmtctr.inference.recommending.figures import judge_new_run
from gmtctr.memory import naming_lack_of_memory
from gmtctr.models.base import NetworkSettings
from gmtctr.models.registry import architecture
from gmtctr.runs.folder import Run, write_run
from gmtctr.runs.upgrade import Identity
from gmtctr.storage import access_of, key_of
from gmtctr.storage.mirror import run_at, shown
from gmtctr.training.base_rates import calibrated
from gmtctr.training.checkpoint import Checkpoints, refuse_other_job, stored_job
from gmtctr.training.distributed.process_group import ProcessGroup, joined, torchrun_group
from gmtctr.training.distributed.scoring import score_together
from gmtctr.training.tensorboard import board
from gmtctr.training.workspace import Workspace

log = logging.getLogger(__name__)


def open_loader(job: Job) -> tuple[Loader, Path, Path | None]:
    """A job's loader, and the cache folders of its data and its graph."""
    data_folder = prepare(job.data)
    dataset = Dataset.load(data_folder)
    visibility = job.visibility_in(dataset)  # a mistake in it need not wait for the graph
    recipe, blocks = job.graph, {*job.features.blocks, *job.reads().node_features}
    if not (blocks & {"spectral", "standing"} or recipe.similarity.vectors):
        recipe = recipe.model_copy(update={"rank": 0})  # Nothing would read the node vectors.
    folder = cached_graph(data_folder, dataset, recipe) if job.needs_graph(job.data) else None
    view = GraphView(Graph.load(folder), recipe, visibility) if folder else None
    view = view and with_folds(view, data_folder, dataset)
    return Loader(dataset, view, job.reads(), job.seed), data_folder, folder


def run_job(job: Job, out: Path, resume: bool = False) -> dict[str, Any]:
    """Train, write the run to `out`, and return its metrics."""
    check_machine(job)
    if group := torchrun_group():
        if not isinstance(job.model, NetworkSettings):
            raise InputError(f"model={job.model.name} trains in one process: leave torchrun out.")
        trainer = job.trainer.model_copy(update={"processes": group.size})
        return run_rank(group, job.model_copy(update={"trainer": trainer}), out, resume)
    if job.processes == 1:
        return run_rank(ProcessGroup(), job, out, resume)
    run_processes(replace(order_of(job, out, resume, torch.get_num_threads()), out=str(out)))
    return Run.skim(out).figures


def order_of(job: Job, out: Path, resume: bool, threads: int | None, jobs: int = 1) -> Order:
    """For processes that share a machine's `threads` with those of so many `jobs`."""
    module = architecture(job.model.architecture).build.__module__
    if module == "__main__":
        raise InputError(
            f"Other processes cannot import '{job.model.architecture}' from a script or a "
            "notebook. Move the model into a module."
        )
    each = threads and max(threads // (jobs * job.processes), 1)
    config, level = job.model_dump(mode="json"), log.getEffectiveLevel()
    if simulate := job.data.simulate:
        # Parsing would turn a default of 30 into 30.0, which gives the data another fingerprint.
        config["data"]["simulate"] = simulate.model_dump(mode="json", exclude_unset=True)
    versions = versions_of(job.data)
    return Order(config, shown(out), resume, job.processes, module, level, each, jobs, versions)


def run_rank(
    group: ProcessGroup, job: Job, out: Path, resume: bool, meeting: Path | None = None
) -> dict[str, Any]:
    """One process's part in a job."""
    device, workspace = group.device(job.trainer.device), Workspace(out)
    with joined(group, device, meeting), ExitStack() as stack:

        def begin() -> dict[str, Any] | None:
            stack.enter_context(workspace.claimed(resume))
            return finished_metrics(job, out) if workspace.finished else None

        if metrics := group.by_leader(begin):
            log.info(f"{out} is finished already.")
            return metrics
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(job.trainer.threads or torch.get_num_threads())
        if stored := group.by_leader(lambda: stored_job(workspace.checkpoint)):
            job = resuming(job, stored, out)
        with naming_lack_of_memory(less_memory(job)):
            return _train(group, job, workspace, device)


def resuming(job: Job, stored: Identity, place: Path) -> Job:
    """The job that goes on with the work in `place`. It says so if that has other settings."""
    resumed = job.resuming(stored)
    if resumed.model_dump() != job.model_dump():
        log.warning(f"An earlier release began {place}, which keeps that release's defaults.")
    return resumed


def finished_metrics(job: Job, out: Path) -> dict[str, Any]:
    """The metrics of the finished run in `out`, which must be this job's."""
    run = Run.skim(out)
    stored = identity_of(run.written_config, run.data_key)
    job = job.resuming(stored)
    refuse_other_job(stored, job.identity(key_of(prepare(job.data))), out)
    return run.figures


def _train(
    group: ProcessGroup, job: Job, workspace: Workspace, device: torch.device
) -> dict[str, Any]:
    loader, data_folder, graph_folder = open_loader(job)
    dataset, identity = loader.dataset, job.identity(key_of(data_folder))
    if group.largest(group.by_leader(lambda: identity) != identity)[0]:
        raise InputError("The machines have different data or settings. Give each the same.")
    earlier = (Run.skim(run_at(run)) for run in (job.refit, job.init_from) if run)
    access = min([access_of(data_folder), *(run.access for run in earlier)])
    if group.leads:
        workspace.keep_within(access)
    _introduce(job, dataset, device)
    if unused := _unused_tables(loader):
        log.warning(f"  Unused, since {job.model.name} does not read it: {', '.join(unused)}.")
    if graph_folder and group.leads:
        compile_loader(loader, data_folder, graph_folder)
    # Storing them does not pay for a job that reads only a part of the rows.
    if graph_folder and job.trainer.max_steps is None and job.trainer.negative_rate >= 0.25:
        loader.stored = stored_counters(loader, graph_folder, torch.get_num_threads())
    with board(job.trainer.tensorboard if group.leads else None, workspace.out) as watch:
        fit = fit_model(job, loader, device, Checkpoints(workspace, identity, group), watch)
    model = fit.model
    if job.head.calibrate and not job.refit:
        valid = score_together(model, loader, dataset.log.rows_of(VALID), group)
        model.calibration = calibrated(model.calibration, dataset, valid)
    model.calibration = model.calibration.then(0, math.log(job.data.negative_rate))
    scores = {
        part: score_together(model, loader, dataset.log.rows_of(part), group)
        for part in (() if job.refit else (VALID, TEST))
    }

    stale = None
    if can_go_stale(loader):
        model.calibration = stale_calibration(model, loader)
        for part, part_scores in scores.items():
            silence = loader.silence(dataset.log.as_of[dataset.log.rows_of(part)])
            scores[part] = model.calibration.after_silence(part_scores, silence)
        stale = scores_without_events(model, loader, group) if scores else None

    def write() -> dict[str, Any]:
        config, metrics = job.stored(), metrics_of(job, dataset, fit, scores, stale)
        table = predictions_of(dataset, data_folder, scores[TEST]) if scores else None
        draft, sweep = workspace.draft, workspace.sweep
        write_run(draft, config, model, data_folder, graph_folder, metrics, table, sweep, access)
        workspace.publish()
        if scores and not job.data.labelled:  # whose AUC depends on how negatives were drawn
            judge_new_run(workspace.out)
        return Run.skim(workspace.out).figures

    return group.by_leader(write)


def _unused_tables(loader: Loader) -> list[str]:
    """The settings whose edges reach none of the model's inputs."""
    reads, data = loader.reads, loader.dataset.settings
    walks = reads.neighbourhood or (reads.history and {"walks", "spectral"} & {*reads.blocks})
    read = loader.view.graph.relations if loader.view and walks else ()
    unused = [f"data.relations.{name}" for name in data.relations if name not in read]
    if data.triples and not any(name.startswith(TRIPLES) for name in read):
        unused.append("data.triples")
    tastes = reads.history and {"affinity", "content"} & {*reads.blocks}
    return unused + ["data.history"] * bool(
        data.history and not (walks or tastes or reads.sequence)
    )


def _introduce(job: Job, dataset: Dataset, device: torch.device) -> None:
    counts = " / ".join(f"{count:,}" for count in row_counts(dataset).values())
    log.info(f"{job.variant or job.model.name} on {job.data.name}, seed {job.seed}: {counts} rows")
    log.info(f"  device: {device if isinstance(job.model, NetworkSettings) else 'cpu'}")
    for part, name in enumerate(PARTS):
        if span := span_of(dataset, part):
            log.info(f"  {name}: {span}")
    for kind in ("categorical", "list", "numeric"):
        if names := [field.name for field in dataset.fields if field.kind == kind]:
            more = f" and {len(names) - 8} more" if len(names) > 8 else ""
            log.info(f"  {kind}: {', '.join(names[:8])}{more}")
    for note in dataset.notes:
        log.info(f"  {note}")
