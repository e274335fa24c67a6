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

import torch
from hydra import initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from gmtctr.errors import InputError, suggest
from gmtctr.experiments.job import order_of
from gmtctr.experiments.processes import run_numbered
from gmtctr.experiments.settings import Job
from gmtctr.experiments.sweep import Launch, Outcomes, one_by_one
from gmtctr.extras import needs_extra

_EXTRAS = {
    "basic": None,
    "joblib": "joblib",
    "submitit_local": "submitit",
    "submitit_slurm": "submitit",
}
_CHOICE, _SETTING = "hydra/launcher=", "hydra.launcher."
_QUIET = [  # Hydra is to write no files and to leave logging alone
    "hydra/hydra_logging=none",
    "hydra/job_logging=none",
    "hydra.output_subdir=null",
    "hydra.sweep.dir=.",  # the folder that it makes for a job
    "hydra.sweep.subdir=.",
    "hydra.job.name=gmtctr",
]


def take_launcher(arguments: Sequence[str]) -> tuple[Launch, list[str]]:
    """The launcher that the arguments ask for, and the other arguments."""
    given = [text for text in arguments if text.lstrip("+").startswith((_CHOICE, _SETTING))]
    others = [text for text in arguments if text not in given]
    names = [text.partition("=")[2] for text in given if text.lstrip("+").startswith(_CHOICE)]
    settings = [text for text in given if text.lstrip("+").startswith(_SETTING)]
    name = names[-1] if names else "basic"
    if name not in _EXTRAS:
        raise InputError(f"hydra/launcher: no launcher '{name}'. {suggest(name, _EXTRAS)}")
    if not (extra := _EXTRAS[name]):
        if settings:
            raise InputError(f"{settings[0]} needs a launcher, such as hydra/launcher=joblib.")
        return one_by_one, others
    with needs_extra(extra, f"hydra/launcher={name}"):
        import_module(f"hydra_plugins.hydra_{extra}_launcher")
    _check(name, settings)
    return partial(_launch, name, settings), others


def _compose(name: str, settings: Sequence[str]) -> tuple[HydraContext, DictConfig]:
    with initialize_config_module("gmtctr.conf", version_base="1.3"):
        loader = GlobalHydra.instance().config_loader()
        overrides = [_CHOICE + name, *settings, *_QUIET]
        config = loader.load_configuration(None, overrides, RunMode.RUN)
    # Hydra's list of callbacks is private. We have none, so the base class's empty hooks serve.
    return HydraContext(loader, Callback()), config  # type: ignore[arg-type]


def _check(name: str, settings: Sequence[str]) -> None:
    known = [str(key) for key in _compose(name, [])[1].hydra.launcher if key != "_target_"]
    for setting in settings:
        key = setting.lstrip("+").removeprefix(_SETTING).partition("=")[0].partition(".")[0]
        if key not in known:
            raise InputError(f"hydra/launcher={name} has no setting '{key}'. {suggest(key, known)}")
    try:
        launcher = _compose(name, settings)[1].hydra.launcher
    except (HydraException, OmegaConfBaseException) as error:
        causes = [str(each).splitlines()[0] for each in (error, error.__cause__) if each]
        raise InputError(": ".join(causes)) from None
    if launcher.get("nodes", 1) * launcher.get("tasks_per_node", 1) > 1:
        raise InputError(
            "hydra.launcher.nodes and tasks_per_node must be 1: a job starts its own ranks. "
            "Use trainer.processes, with cpus_per_task or gpus_per_node."
        )
    if launcher.get("n_jobs") == 0:
        raise InputError("hydra.launcher.n_jobs cannot be 0.")


def _launch(name: str, settings: Sequence[str], jobs: Mapping[str, Job], out: Path) -> Outcomes:
    context, config = _compose(name, settings)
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
    if name == "submitit_local" and config.hydra.launcher.gpus_per_node is None:
        every = ",".join(map(str, range(torch.cuda.device_count())))  # submitit would hide them all
        orders = [replace(o, gpus=os.environ.get("CUDA_VISIBLE_DEVICES", every)) for o in orders]
    task = partial(run_numbered, orders)
    numbers = [[f"+number={number}"] for number in range(len(orders))]
    try:
        launcher = Plugins.instance().instantiate_launcher(context, task, config)
        ended = launcher.launch(numbers, initial_job_idx=0)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"hydra/launcher={name} has given up: {cause} Run the command again to go on."
        ) from None
    return [(folder, each.return_value) for folder, each in zip(jobs, ended, strict=True)]
