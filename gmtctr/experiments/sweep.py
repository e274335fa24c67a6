"""Several jobs, each with its own folder. One failure costs the others nothing."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from gmtctr.errors import InputError
from gmtctr.experiments.job import finished_metrics, run_job
from gmtctr.experiments.settings import Job
from gmtctr.runs.manifest import FAILED
from gmtctr.storage.mirror import send, shown
from gmtctr.training.distributed.process_group import refuse_torchrun
from gmtctr.training.workspace import BusyError, Workspace

log = logging.getLogger(__name__)

Outcomes = Iterable[tuple[str, BaseException | None]]  # each job's name, and its error
Launch = Callable[[Mapping[str, Job], Path], Outcomes]


def one_by_one(jobs: Mapping[str, Job], out: Path) -> Iterator[tuple[str, Exception | None]]:
    for number, (name, job) in enumerate(jobs.items(), start=1):
        log.info(f"[{number}/{len(jobs)}] {name}")
        try:
            run_job(job, out / name, resume=True)
        except Exception as error:
            yield name, error
        else:
            yield name, None


def run_sweep(jobs: Mapping[str, Job], out: Path, launch: Launch = one_by_one) -> dict[str, str]:
    """Run or resume the jobs that `out` has no run of. Returns the cause of each failure, by job.

    A job that another sweep is running is left to it, and waited for at the end.
    """
    refuse_torchrun("a sweep")
    if out.is_file() or Workspace(out).finished or Workspace(out).checkpoint.exists():
        raise InputError(f"{out} already exists and is never overwritten. Choose another out=.")
    left = {name: job for name, job in jobs.items() if not _is_finished(job, out / name)}
    existed, failures = out.exists(), {}
    for place in {(out / name).parent for name in jobs}:  # A backtest has a folder for each fold.
        place.mkdir(parents=True, exist_ok=True)
    while left:
        for name in left:
            _marker(out / name).write_text("It was stopped, or is yet to end.", encoding="utf-8")
        busy = []
        for name, error in launch(left, out):
            if error is None:
                _marker(out / name).unlink(missing_ok=True)
            elif isinstance(error, BusyError):
                busy.append(name)
            else:
                expected = isinstance(error, InputError | OSError)
                failures[name] = str(error) if expected else repr(error)
                log.error(f"{name} failed: {failures[name]}", exc_info=None if expected else error)
                _marker(out / name).write_text(shown(failures[name]), encoding="utf-8")
            with suppress(InputError):  # it is tried again at the end
                send(out)
        for name in busy:
            log.info(f"Waiting for {name}, which another process is training.")
            Workspace(out / name).wait()
        left = {name: jobs[name] for name in busy if not _is_finished(jobs[name], out / name)}
    if len(failures) == len(jobs) and not existed:
        for name in jobs:
            _marker(out / name).unlink(missing_ok=True)
        with suppress(OSError):  # it has checkpoints or logs, or another sweep's jobs
            out.rmdir()
    return failures


def _marker(folder: Path) -> Path:
    return folder.with_name(folder.name + FAILED)


def _is_finished(job: Job, folder: Path) -> bool:
    workspace = Workspace(folder)
    if not workspace.finished:
        return False
    with suppress(BusyError), workspace.claimed(resume=True):  # clears what a kill has left
        finished_metrics(job, folder)
        log.info(f"{folder.name} is finished already")
        _marker(folder).unlink(missing_ok=True)
        return True
    return False
