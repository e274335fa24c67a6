"""Runs a sweep's jobs through one of Hydra's launcher plug-ins.

The launcher is given jobs that are already composed and checked. Each trains in a process of its
own, so a job that is killed does not end the launcher's worker, or the other jobs in it.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext, RunMode
from omegaconf import open_dict

from gmtctr.config.interpolation import as_config
from gmtctr.config.search_path import Configs
from gmtctr.errors import InputError
from gmtctr.experiments.job import order_of
from gmtctr.experiments.on_ray import RayLauncher
from gmtctr.experiments.processes import run_numbered
from gmtctr.experiments.settings import Job
from gmtctr.experiments.sweep import Launch, Outcomes, one_by_one
from gmtctr.extras import needs_extra
from gmtctr.storage.mirror import refresh

_EXTRAS = {
    "basic": None,
    "joblib": "joblib",
    "ray": None,  # our own, which needs no plug-in
    "submitit_local": "submitit",
    "submitit_slurm": "submitit",
}
_CLASSES = {
    "BasicLauncher": "basic",
    "JoblibLauncher": "joblib",
    "LocalLauncher": "submitit_local",
    "RayLauncher": "ray",
    "SlurmLauncher": "submitit_slurm",
}
LAUNCHER = "hydra/launcher=", "hydra.launcher."  # how an override of it starts
_QUIET = [  # Hydra is to write no files and to leave logging alone
    "hydra/hydra_logging=none",
    "hydra/job_logging=none",
    "hydra.output_subdir=null",
    "hydra.sweep.dir=.",  # the folder that it makes for a job
    "hydra.sweep.subdir=.",
    "hydra.job.name=gmtctr",
]


def need_plug_in(overrides: Sequence[str]) -> None:
    """Without its plug-in, Hydra would only say that it knows no such launcher."""
    for name, extra in _EXTRAS.items():
        if extra and f"hydra/launcher={name}" in overrides:
            with needs_extra(extra, f"hydra/launcher={name}"):
                import_module(f"hydra_plugins.hydra_{extra}_launcher")


def launcher_of(launcher: dict[str, Any], overrides: Sequence[str]) -> Launch:
    """`launcher` is the section hydra.launcher."""
    if not (name := _CLASSES.get(launcher["_target_"].rpartition(".")[2])):
        raise InputError(f"hydra/launcher: choose one of {', '.join(_EXTRAS)}.")
    if name == "ray":
        return RayLauncher(launcher["ray"]["init"], launcher["ray"]["remote"])
    if launcher.get("nodes", 1) * launcher.get("tasks_per_node", 1) > 1:
        raise InputError(
            "hydra.launcher.nodes and tasks_per_node must be 1: a job starts its own ranks. "
            "Use trainer.processes, with cpus_per_task or gpus_per_node."
        )
    if launcher.get("n_jobs") == 0:
        raise InputError("hydra.launcher.n_jobs cannot be 0.")
    if name == "submitit_local" and launcher["timeout_min"] == 60:  # Hydra's, meant for Slurm
        launcher["timeout_min"] = 60 if "timeout_min=" in str(overrides) else 365 * 24 * 60
    return one_by_one if name == "basic" else partial(_launch, name, launcher)


def _launch(name: str, launcher: Mapping[str, Any], jobs: Mapping[str, Job], out: Path) -> Outcomes:
    loader = Configs().app.config_loader
    config = loader.load_configuration(None, [f"hydra/launcher={name}", *_QUIET], RunMode.RUN)
    with open_dict(config):
        config.hydra.launcher.merge_with(as_config(launcher))
    # Hydra's list of callbacks is private. Ours are called elsewhere, so empty hooks serve.
    context = HydraContext(loader, Callback())  # type: ignore[arg-type]
    config.hydra.sweep.dir = str(out.absolute()).replace("${", r"\${")
    threads, at_once = torch.get_num_threads(), len(jobs)
    if name == "joblib":
        workers = import_module("joblib").effective_n_jobs(config.hydra.launcher.n_jobs)
        at_once = min(at_once, workers)
    elif name == "submitit_slurm":  # each has what Slurm gives it, wherever it runs
        threads, at_once = config.hydra.launcher.cpus_per_task, 1
    orders = [order_of(job, out / folder, True, threads, at_once) for folder, job in jobs.items()]
    if at_once > 1:
        orders = [replace(order, number=number) for number, order in enumerate(orders)]
    if name == "submitit_local" and config.hydra.launcher.gpus_per_node != 0:
        # submitit would hide them all, or give every job the first.
        every = ",".join(map(str, range(torch.cuda.device_count())))
        orders = [replace(o, gpus=os.environ.get("CUDA_VISIBLE_DEVICES", every)) for o in orders]
    task = partial(run_numbered, orders)
    numbers = [[f"+number={number}"] for number in range(len(orders))]
    try:
        plug_in = Plugins.instance().instantiate_launcher(context, task, config)
        ended = plug_in.launch(numbers, initial_job_idx=0)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"hydra/launcher={name} has given up: {cause} Run the command again to go on."
        ) from None
    refresh(out)
    return [(folder, each.return_value) for folder, each in zip(jobs, ended, strict=True)]
