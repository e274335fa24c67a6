"""Fits a job's model: trees, a network, or one network and then another that starts from it."""

import torch

from gmtctr.batches.loader import Loader
from gmtctr.models.base import Network
from gmtctr.models.lightgbm import Trees
from gmtctr.runs.scorers import build_model
from gmtctr.training.board import Watch, unwatched
from gmtctr.training.boosting import fit_trees
from gmtctr.training.checkpoint import Checkpoints
from gmtctr.training.description import Job
from gmtctr.training.fit import Fit, Length
from gmtctr.training.loop import Loop


def fit_model(
    job: Job, loader: Loader, device: torch.device, checkpoints: Checkpoints, watch: Watch
) -> Fit:
    saved, rank = checkpoints.read(), checkpoints.team.rank
    torch.manual_seed(job.seed)
    model = build_model(job.model, loader.inputs)
    if isinstance(model, Trees):
        return fit_trees(model, loader, job.seed, watch)
    first = model.pretraining()
    if rank:  # the same weights, but other dropout
        torch.manual_seed((job.seed + rank * 0x9E3779B97F4A7C15) % 2**64)

    def stage(network: Network, earlier: list[Length], watch: Watch) -> Fit:
        loop = Loop(network, loader, job.trainer, job.seed, device, checkpoints, earlier)
        if saved and saved.record["progress"]["earlier"] == earlier:
            loop.restore(saved)
        return loop.fit(watch)

    earlier = saved.record["progress"]["earlier"] if saved else []
    if first and not earlier:
        earlier = stage(first, [], unwatched).best
        model.adopt(first)
    return stage(model, earlier, watch)
