"""Runs every job on each of several periods, as one sweep, and scores it on the later ones too.

A fold's run holds the whole log. The rows after its period are history that it neither trains on
nor judges, so the run can score them just as a model that was left in production would.
"""

import logging
import shutil
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from filelock import FileLock, Timeout
from pydantic import BaseModel

from gmtctr.data.codecs.times import TimeCodec
from gmtctr.data.dataset import Dataset
from gmtctr.errors import InputError
from gmtctr.experiments.backtest_periods import (
    BacktestSettings,
    Period,
    cut_periods,
    splits_of,
    whole_log,
)
from gmtctr.experiments.job import resuming
from gmtctr.experiments.prepare import prepare
from gmtctr.experiments.settings import Job, identity_of
from gmtctr.experiments.sweep import Launch, run_sweep
from gmtctr.inference.scorer import Scorer
from gmtctr.io.chunks import where_true
from gmtctr.runs.fitted import score_rows
from gmtctr.storage import (
    cache_root,
    check_format,
    fingerprint,
    key_of,
    read_json,
    refuse_occupied,
    staged,
    write_json,
)
from gmtctr.training.checkpoint import refuse_other_job
from gmtctr.training.distributed.process_group import refuse_torchrun
from gmtctr.training.workspace import Workspace

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
DESCRIPTION = "backtest.json"
LATER_SCORES = "evaluations/later_scores.parquet"  # in a fold's run
_KEPT = "and is never overwritten. Run it as it was, or choose another out=."


class _Entry(BaseModel):
    config: dict[str, Any]  # as a run stores it, but with the split that the user gave
    data: str  # the fingerprint of the whole log and its side tables


class _Description(BaseModel):
    format_version: int = FORMAT_VERSION
    periods: list[Period]
    jobs: dict[str, _Entry]


@dataclass(frozen=True)
class Folds:
    """A backtest after its jobs have ended."""

    out: Path
    periods: list[Period]
    clock: TimeCodec
    names: list[str]  # of the jobs
    failures: dict[str, str]  # the cause, by the job's folder under `out`


def run_name(fold: int, job: str) -> str:
    """The folder of a job's run for the period numbered `fold`, from 0."""
    return f"fold-{fold + 1}/{job}"


def run_backtest(
    jobs: Mapping[str, Job], settings: BacktestSettings, out: Path, launch: Launch
) -> Folds:
    """Train and score whatever `out` does not hold yet."""
    refuse_torchrun("a backtest")
    if not (out / DESCRIPTION).is_file():
        refuse_occupied(out)
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, StopIteration):
        begun = next(iter(read_json(out / DESCRIPTION)["jobs"].values()))
        if not begun["config"]["data"].get("audit"):
            jobs = {name: job.unaudited() for name, job in jobs.items()}
    description, clock = _plan(jobs, settings)
    periods = description.periods
    lock = FileLock(cache_root() / f"backtest-{fingerprint(str(out.resolve()))}.lock", timeout=0)
    try:
        held = lock.acquire()
    except Timeout:
        raise InputError(f"Another backtest is writing to {out}. Choose another out=.") from None
    with held:
        jobs = {**jobs, **_resumed_jobs(description, jobs, out)}
        folded = {
            run_name(fold, name): job.model_copy(
                update={"data": job.data.model_copy(update={"split": split})}
            )
            for fold, split in enumerate(splits_of(periods, clock))
            for name, job in jobs.items()
        }
        for name, job in jobs.items():
            description.jobs[name].config = job.stored()
        existed = out.exists()
        with staged(out / DESCRIPTION) as draft:
            write_json(draft, description.model_dump(mode="json"))
        failures = run_sweep(folded, out, launch)
        if len(failures) == len(folded):
            if not existed and not any(Workspace(out / n).checkpoint.exists() for n in folded):
                shutil.rmtree(out)
            raise InputError(f"Every job failed. The first: {next(iter(failures.values()))}")
        for fold, period in enumerate(periods[:-1]):
            for name in (run_name(fold, job) for job in jobs):
                if name not in failures and (cause := _score_later(out / name, period.end)):
                    log.error(f"{name} failed on the later periods: {cause}")
                    failures[name] = cause
    return Folds(out, periods, clock, list(jobs), failures)


def _plan(jobs: Mapping[str, Job], settings: BacktestSettings) -> tuple[_Description, TimeCodec]:
    """The periods, which must hold the same rows for every job."""
    if any(job.init_from for job in jobs.values()):
        raise InputError(
            "init_from= would bring in weights that may have seen the test periods. Leave it out."
        )
    whole = {name: whole_log(job.data) for name, job in jobs.items()}
    keys, plans = {}, []
    for name, job in jobs.items():
        if (data := job.data.model_dump_json()) not in keys:
            dataset = Dataset.load(folder := prepare(whole[name]))
            keys[data] = key_of(folder)
            plans.append((name, dataset, cut_periods(dataset, job.data.split, settings)))
    first, dataset, periods = plans[0]
    for name, other, splits in plans[1:]:
        if splits != periods or not _same_rows(dataset, other):
            raise InputError(
                f"{first} and {name} would be tested on different rows. "
                "Give each its own backtest, with its own out=."
            )
    entries = {
        name: _Entry(config=job.stored(), data=keys[job.data.model_dump_json()])
        for name, job in jobs.items()
    }
    assert dataset.clock
    return _Description(periods=periods, jobs=entries), dataset.clock


def _same_rows(one: Dataset, other: Dataset) -> bool:
    arrays = ("time", "user", "item", "label", "part", "page", "weight")
    return all(np.array_equal(getattr(one.log, name), getattr(other.log, name)) for name in arrays)


def _resumed_jobs(given: _Description, jobs: Mapping[str, Job], out: Path) -> dict[str, Job]:
    """The jobs that have left work in `out`, which must be as before. Others may be added."""
    resumed: dict[str, Job] = {}
    if not (path := out / DESCRIPTION).exists():
        return resumed
    try:
        check_format(content := read_json(path), FORMAT_VERSION, f"{out} holds a backtest")
        stored = _Description.model_validate(content)
    except InputError:
        raise
    except (ValueError, AttributeError):
        raise InputError(f"{path} is damaged. Choose another out=.") from None
    for name, entry in stored.jobs.items():
        places = [Workspace(out / run_name(fold, name)) for fold in range(len(stored.periods))]
        if not any(place.finished or place.checkpoint.exists() for place in places):
            continue
        if name not in jobs:
            raise InputError(f"{out} holds a backtest of {name}, which is not asked for, {_KEPT}")
        identity = identity_of(entry.config, entry.data)
        resumed[name] = resuming(jobs[name], identity, out)
        refuse_other_job(identity, resumed[name].identity(given.jobs[name].data), out)
        if stored.periods != given.periods:
            raise InputError(f"{out} holds a backtest of {len(places)} other periods, {_KEPT}")
    return resumed


def later_scores(run: Path) -> pd.Series:
    """A fold's scores for the rows after its period, indexed by their places in the log.

    Places are negative, and count from the end. Only those are the same in every fold, since a
    fold has a second copy of each earlier row whose label came too late for its part.
    """
    return pd.read_parquet(run / LATER_SCORES).set_index("#row")["score"]


def _score_later(run: Path, end: int) -> str | None:
    """Stores the `later_scores`, unless they can be read already. Returns a failure's cause."""
    with suppress(OSError, KeyError, pa.ArrowException):
        later_scores(run)
        return None
    log.info(f"Scoring {run.parent.name}/{run.name} on the later periods")
    try:
        with closing(Scorer(run)) as scorer:
            dataset = scorer.dataset
            rows = where_true(dataset.log.as_of >= end)
            scores = score_rows(*scorer.model_on(scorer.trained), dataset.log, rows)
        with staged(run / LATER_SCORES, scorer.run.access) as draft:
            table = pd.DataFrame({"#row": rows - len(dataset.log), "score": scores[:, 0]})
            table.to_parquet(draft, index=False)
    except Exception as error:  # As in a sweep, one job's failure costs the others nothing.
        return str(error) if isinstance(error, InputError | OSError) else repr(error)
    return None
