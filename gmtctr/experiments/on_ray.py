"""Runs jobs as Ray tasks. Ray starts a task again, on another node, if its own is lost."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from gmtctr.cluster import connected
from gmtctr.errors import InputError
from gmtctr.experiments.job import order_of, run_job
from gmtctr.experiments.processes import Order
from gmtctr.experiments.settings import Job
from gmtctr.experiments.sweep import Outcomes
from gmtctr.experiments.tuning import Validate, Validated, validated
from gmtctr.io.lakes import pinned
from gmtctr.storage.mirror import refresh, shown, staging
from gmtctr.storage.objects import located

_NAME = "hydra/launcher=ray"


@dataclass(frozen=True)
class RayLauncher:
    init: Mapping[str, Any]  # for ray.init
    remote: Mapping[str, Any]  # for each task

    def __call__(self, jobs: Mapping[str, Job], out: Path) -> Outcomes:
        """A sweep's jobs, each as soon as it ends."""
        with connected(_NAME, self.init) as ray:
            waiting = {self._start(ray, _train, jobs[name], out / name): name for name in jobs}
            while waiting:
                (task,), _ = ray.wait(list(waiting))
                try:
                    error = ray.get(task)
                except ray.exceptions.RayError as lost:
                    error = ChildProcessError(str(lost).strip().splitlines()[-1])
                refresh(out)
                yield waiting.pop(task), error

    @contextmanager
    def validating(self) -> Iterator[Validate]:
        """For a search's trials."""
        with connected(_NAME, self.init) as ray:

            def validate(jobs: Sequence[Job]) -> Iterator[Validated]:
                tasks = [self._start(ray, lambda job, _: validated(job), j, Path()) for j in jobs]
                return map(ray.get, tasks)

            yield validate

    def _start(self, ray: Any, work: Callable[[Job, str], Any], job: Job, out: Path) -> Any:
        order = order_of(job, out.absolute(), True, None)
        # A worker has another working folder.
        order.job["data"]["root"] = job.stored()["data"]["root"]
        order.job["trainer"]["tensorboard"] = (board := job.trainer.tensorboard) and located(board)
        try:
            task = ray.remote(_work).options(**self.remote)
        except (TypeError, ValueError) as error:
            raise InputError(f"hydra.launcher.ray.remote: {error}") from None
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        cpus, gpus = (self.remote.get(key) or 0 for key in ("num_cpus", "num_gpus"))
        if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
            logging.getLogger(__name__).warning(f"Waiting for a node of {cpus} CPUs, {gpus} GPUs.")
        return task.remote(work, order)


def _work(work: Callable[[Job, str], Any], order: Order) -> Any:
    import_module(order.module)
    with pinned(order.versions):
        return work(Job.parse(order.job), order.out)


def _train(job: Job, out: str) -> Exception | None:
    try:
        with staging(out) as folder:
            run_job(job, folder, resume=True)
    except (InputError, OSError) as error:
        return type(error)(shown(error))
    return None
