"""Fits a job's model: trees, a network, or one network and then another that starts from it."""

import torch

from gmtctr.batches.loader import Loader
from gmtctr.errors import InputError
from gmtctr.experiments.limits import WeightsWithinMemory, check_step
from gmtctr.experiments.settings import Job
from gmtctr.experiments.transfer import carry_over
from gmtctr.models.base import Network
from gmtctr.models.heads import attach_head
from gmtctr.models.lightgbm import Trees
from gmtctr.nn.curves import Curves
from gmtctr.runs.fitted import build_model
from gmtctr.runs.folder import Run
from gmtctr.storage.mirror import run_at
from gmtctr.training.base_rates import start_head, target_weights
from gmtctr.training.boosting import fit_trees
from gmtctr.training.checkpoint import Checkpoints
from gmtctr.training.fit import Fit, Length
from gmtctr.training.loop import Loop
from gmtctr.training.tensorboard import Watch, unwatched


def fit_model(
    job: Job, loader: Loader, device: torch.device, checkpoints: Checkpoints, watch: Watch
) -> Fit:
    saved, rank = checkpoints.read(), checkpoints.group.rank
    lengths = _earlier_run(job, "refit").metrics["best"] if job.refit else None
    torch.manual_seed(job.seed)
    with WeightsWithinMemory(job):
        model = build_model(job.model, loader.inputs)
    if isinstance(model, Trees):
        length = lengths and lengths[0]
        return fit_trees(model, loader, job.seed, job.trainer.negative_rate, watch, length)
    for module in model.modules():
        if isinstance(module, Curves):
            module.fit(loader.sample_counters())
    first = None if job.init_from else model.pretraining()
    for network in filter(None, (model, first)):
        _add_head(network, job, loader)
    if device.type == "cpu":  # A GPU that runs out of memory fails at once, and harms nothing.
        check_step(job, model, loader)
    trained = False
    if job.init_from:
        start = _earlier_run(job, "init_from")
        carry_over(start, model, loader.dataset, job.data, checkpoints.identity["data"])
        # Weights that were trained on another share of the negatives give wrong probabilities.
        trained = Job.parse(start.config).negative_rate == job.negative_rate
    if lengths and len(lengths) != 1 + bool(first):
        raise InputError(f"refit={job.refit} was trained in other stages. Leave init_from out.")
    if rank:  # the same weights, but other dropout
        torch.manual_seed((job.seed + rank * 0x9E3779B97F4A7C15) % 2**64)

    def stage(network: Network, earlier: list[Length], watch: Watch) -> Fit:
        weights = target_weights(loader.dataset, job.head)
        loop = Loop(network, loader, job.trainer, job.seed, device, checkpoints, earlier, weights)
        if saved and saved.record["progress"]["earlier"] == earlier:
            loop.restore(saved)
        if lengths:
            return loop.refit(lengths[len(earlier)])
        return loop.fit(watch, trained)

    earlier = saved.record["progress"]["earlier"] if saved else []
    if first and not earlier:
        earlier = stage(first, [], unwatched).best
        model.adopt(first)
    return stage(model, earlier, watch)


def _add_head(network: Network, job: Job, loader: Loader) -> None:
    if not (head := attach_head(network, job.head, job.data, loader.inputs)):
        return
    start_head(head, loader.dataset, job.head.base_rate, job.trainer.negative_rate)
    if head.towers:  # whose layers take their widths from a first batch
        with torch.no_grad():
            head(network.eval()(batch := loader.sample()), batch)


def _earlier_run(job: Job, key: str) -> Run:
    run = Run.open(run_at(getattr(job, key)))
    if (theirs := run.config["model"]["architecture"]) != job.model.architecture:
        raise InputError(
            f"{key}={run.folder} is a run of {theirs}, not of {job.model.architecture}. "
            "Leave model= out."
        )
    return run
