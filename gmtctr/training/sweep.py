"""Several jobs, each with its own folder. One failure costs the others nothing."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from gmtctr.data.prepare import prepare
from gmtctr.errors import InputError
from gmtctr.runs.folder import FAILED, MANIFEST, Run
from gmtctr.training.job import Job, run_job

log = logging.getLogger(__name__)


def run_sweep(jobs: Mapping[str, Job], out: Path) -> dict[str, str]:
    """Run the jobs that `out` does not hold yet. Returns the cause of each failure, by job."""
    if out.is_file() or (out / MANIFEST).exists():
        raise InputError(f"{out} already exists and is never overwritten. Choose another out=.")
    done = {name for name, job in jobs.items() if _is_finished(job, out / name)}
    existed, failures = out.exists(), {}
    out.mkdir(parents=True, exist_ok=True)
    for number, (name, job) in enumerate(jobs.items(), start=1):
        log.info(f"[{number}/{len(jobs)}] {name}{' is finished already' * (name in done)}")
        if name in done:
            continue
        marker = out / f"{name}{FAILED}"
        marker.write_text("It was stopped, or is still running.", encoding="utf-8")
        try:
            run_job(job, out / name)
            marker.unlink()
        except Exception as error:
            expected = isinstance(error, InputError | OSError)
            failures[name] = str(error) if expected else repr(error)
            log.error(f"{name} failed: {failures[name]}", exc_info=not expected)
            marker.write_text(failures[name], encoding="utf-8")
    if len(failures) == len(jobs) and not existed:
        for name in jobs:
            (out / f"{name}{FAILED}").unlink()
        with suppress(OSError):  # another sweep has begun to write there
            out.rmdir()
    return failures


def _is_finished(job: Job, folder: Path) -> bool:
    if not (folder / MANIFEST).exists():
        return False
    run = Run.open(folder)
    if Job.parse(run.config) != job or run.data_key != prepare(job.data).name:
        raise InputError(
            f"{folder} already exists, from other settings or data, and is never overwritten. "
            "Choose another out=."
        )
    return True
