"""Calls Hydra's callbacks around a command and around each of its jobs."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import HydraException
from hydra.utils import instantiate

from gmtctr.config.command import Command
from gmtctr.config.interpolation import as_config
from gmtctr.errors import InputError
from gmtctr.experiments.job import run_job
from gmtctr.experiments.settings import Job
from gmtctr.experiments.sweep import Launch, Outcomes, one_by_one
from gmtctr.reporting.tracking import Tracker
from gmtctr.runs.folder import Run
from gmtctr.training.distributed.process_group import torchrun_group

log = logging.getLogger(__name__)


class Callbacks:
    """Calls Hydra's callbacks and the `tracker`, in the command's process."""

    def __init__(self, command: Command) -> None:
        leads = not (group := torchrun_group()) or group.leads
        self._command, self.tracker = command, Tracker(command.tracking if leads else None)
        try:
            given = command.hydra("callbacks").values() if leads else ()
            self._callbacks = [instantiate(as_config(settings)) for settings in given]
        except HydraException as error:
            raise InputError(f"hydra.callbacks: {' '.join(str(error).split())}") from None

    @contextmanager
    def of_run(self, job: Job, out: Path) -> Iterator[None]:
        """Goes around a job that is the whole command."""
        name = self._command.configs.primary
        error: BaseException | None = None
        self._call("on_run_start", job, out, config_name=name)
        self._call("on_job_start", job, out, task_function=run_job)
        try:
            yield
        except BaseException as raised:
            error = raised
            raise
        finally:
            self._call("on_job_end", job, out, error)
            self._call("on_run_end", job, out, error, config_name=name)
        self.tracker.finish([out])

    @contextmanager
    def of_sweep(self, jobs: Mapping[str, Job], out: Path) -> Iterator[Launch]:
        """Goes around a sweep, and gives its launcher."""
        inner, first = self._command.launcher(out), next(iter(jobs.values()))

        def launch(jobs: Mapping[str, Job], out: Path) -> Outcomes:
            def start(count: int) -> None:
                for name, job in islice(waiting, count):
                    self._call("on_job_start", job, out / name, task_function=run_job)

            waiting = iter(jobs.items())
            start(1 if inner is one_by_one else len(jobs))
            for name, error in inner(jobs, out):
                self._call("on_job_end", jobs[name], out / name, error)
                yield name, error
                self.tracker.log(out / name, out)
                start(1)

        self._call("on_multirun_start", first, out, config_name=self._command.configs.primary)
        try:
            yield launch
        finally:
            self._call("on_multirun_end", first, out, config_name=self._command.configs.primary)

    def _call(
        self, event: str, job: Job, out: Path, error: BaseException | None = None, **more: Any
    ) -> None:
        if not self._callbacks:
            return
        hydra = self._command.first.hydra
        hydra = hydra | {"runtime": hydra["runtime"] | {"output_dir": str(out.absolute())}}
        hydra |= {"job": {"name": hydra["job"]["name"], "id": out.name}}
        hydra["sweep" if "multirun" in event else "run"] = {"dir": str(out.absolute())}
        config = as_config(job.stored() | {"hydra": hydra})
        if event in ("on_job_end", "on_run_end"):
            status = JobStatus.FAILED if error else JobStatus.COMPLETED
            more["job_return"] = ended = JobReturn(cfg=config, hydra_cfg=config, status=status)
            ended.return_value = error or Run.skim(out).metrics
        for callback in self._callbacks[:: -1 if event.endswith("end") else 1]:
            try:
                getattr(callback, event)(config=config, **more)
            except Exception as fault:  # As in Hydra, it costs no job.
                log.warning(f"The callback {type(callback).__name__}.{event} raised {fault!r}.")
