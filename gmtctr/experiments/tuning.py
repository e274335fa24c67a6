"""Gives each model the same number of trials, and keeps the settings that validate best.

A trial's run is thrown away, so that no test figure can sway the choice.
"""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from filelock import FileLock, Timeout

from gmtctr.errors import InputError
from gmtctr.experiments.job import resuming, run_job
from gmtctr.experiments.prepare import prepare
from gmtctr.experiments.search import RANDOM_TRIALS, Search
from gmtctr.experiments.settings import MACHINE, Job
from gmtctr.extras import needs_extra
from gmtctr.metrics import PAGE_FIGURES
from gmtctr.runs.folder import MANIFEST
from gmtctr.runs.upgrade import Identity, upgraded_search
from gmtctr.storage import (
    cache_root,
    fingerprint,
    key_of,
    read_json,
    scratch_folder,
    staged,
    write_json,
)
from gmtctr.storage.mirror import send
from gmtctr.training.checkpoint import refuse_other_job
from gmtctr.training.distributed.process_group import refuse_torchrun
from gmtctr.training.validation import metric_of

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
_REWRITTEN = "gmtctr tune rewrites this file."
Trial = dict[str, Any]  # values, error, and valid_NAME for each figure
Validated = dict[str, Any] | InputError  # a job's figures on validation rows, or its failure
Validate = Callable[[Sequence[Job]], Iterator[Validated]]


def validated(job: Job) -> Validated:
    try:
        with scratch_folder() as scratch:
            return run_job(job, scratch / "run")["valid"]
    except InputError as error:
        return error


in_turn: Validate = partial(map, validated)


def run_searches(
    searches: Mapping[str, Search], trials: int, out: Path, validate: Validate = in_turn
) -> pd.DataFrame:
    """Run the trials that `out` does not hold yet. Returns a line for each trial."""
    with needs_extra("tune", "gmtctr tune"):
        import_module("optuna")
    refuse_torchrun("a search")
    if out.is_file() or (out / MANIFEST).exists():
        raise InputError(f"{out} already exists and is never overwritten. Choose another out=.")
    studies = [_Study(search, out, name) for name, search in searches.items()]
    try:
        with FileLock(cache_root() / f"tuning-{fingerprint(str(out.resolve()))}.lock", timeout=0):
            for study in studies:
                study.resume()
            while (done := min(len(study.trials) for study in studies)) < trials:
                # The random trials depend on no result, so they can all run at once.
                numbers = range(done, min(max(done, RANDOM_TRIALS) + 1, trials))
                # In turns, so that the models have had equal shares whenever this is stopped.
                due = [(n, s, *s.plan(n)) for n in numbers for s in studies if n >= len(s.trials)]
                results = validate([job for *_, job in due if isinstance(job, Job)])
                for number, study, values, job in due:
                    log.info(f"[{number + 1}/{trials}] {study.name}")
                    study.add(values, next(results) if isinstance(job, Job) else job)
            return pd.DataFrame([line for study in studies for line in study.conclude(trials)])
    except Timeout:
        raise InputError(f"Another search is writing to {out}. Choose another out=.") from None


class _Study:
    def __init__(self, search: Search, out: Path, name: str) -> None:
        self.search, self.name = search, name
        self.record, self.config = out / f"{name}.trials.json", out / f"{name}.yaml"
        self.trials: list[Trial] = []

    @cached_property
    def data_key(self) -> str:
        return key_of(prepare(self.search.job.data))

    @property
    def identity(self) -> Identity:
        """All that decides the trials. The data's fingerprint stands for its settings."""
        job = self.search.job.identity(self.data_key)
        kept = {key: value for key, value in job.items() if not key.startswith("data.")}
        return kept | {"data.audit": job["data.audit"], "search": repr(self.search.space)}

    def resume(self) -> None:
        remedy = "and is never overwritten. Choose another out=."
        if self.config.exists() and not (
            self.record.exists() and _REWRITTEN.encode() in self.config.read_bytes()
        ):
            raise InputError(f"{self.config} already exists {remedy}")
        if not self.record.exists():
            return
        try:
            stored = read_json(self.record)
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(f"{self.record} needs a newer gmtctr.")
            if not stored.get("job", {}).get("data.audit"):
                self.search = replace(self.search, job=self.search.job.unaudited())
            job, space = self.search.job, repr(self.search.space)
            config = job.model_dump(mode="json", exclude={"data": True, "trainer": MACHINE})
            if not (earlier := upgraded_search(stored, config, space, self.data_key)):
                raise InputError(f"{self.record} is from other settings or data, {remedy}")
            self.search = replace(self.search, job=resuming(job, earlier, self.record))
            refuse_other_job(earlier, self.identity, self.record)
            self.trials = stored["trials"]
            for trial in self.trials:
                self._merit(trial), trial["values"]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.record} is damaged, {remedy}") from None

    def plan(self, number: int) -> tuple[dict[str, Any], Job | InputError]:
        """The first trial is the job as it was given, so tuning never validates worse than that."""
        past = [(trial["values"], self._merit(trial)) for trial in self.trials[1:]]
        while len(past) < number - 1:  # random ones, whose results would not be read
            past.append((self.search.suggest(past), 0))
        values = self.search.suggest(past) if number else {}
        try:
            return values, self.search.job_with(values)
        except InputError as error:
            return values, error

    def add(self, values: dict[str, Any], valid: Validated) -> None:
        names = ["auc", "logloss", *(PAGE_FIGURES if self.search.job.data.page else ())]
        trial: Trial = {"values": values, **{f"valid_{n}": None for n in names}, "error": None}
        if not isinstance(valid, InputError):
            trial |= {f"valid_{name}": valid[name] for name in names}
        elif not self.trials:
            raise valid
        else:
            log.warning(f"  failed: {valid}")
            trial["error"] = str(valid)
        self.trials.append(trial)
        record = {"format_version": FORMAT_VERSION, "job": self.identity, "trials": self.trials}
        with staged(self.record) as draft:
            write_json(draft, record)
        with suppress(InputError):  # it is tried again at the end
            send(self.record)

    def conclude(self, budget: int) -> list[dict[str, Any]]:
        """Write the config of the best among the first `budget` trials, and list them."""
        best = max(range(budget), key=lambda number: self._merit(self.trials[number]))
        header = f"# The best of {budget} trials on validation rows. {_REWRITTEN}\n"
        config = _as_model_config(self.search.job_with(self.trials[best]["values"]))
        with staged(self.config) as draft:
            text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
            draft.write_text(header + text, encoding="utf-8")
        return [
            {"model": self.name, "trial": number, "best": number == best, **trial}
            for number, trial in enumerate(self.trials[:budget])
        ]

    def _merit(self, trial: Trial) -> float:
        if trial["error"]:
            return -math.inf
        figures = {key.removeprefix("valid_"): value for key, value in trial.items()}
        return float(metric_of(figures, self.search.job.trainer.monitor))


def _as_model_config(job: Job) -> dict[str, Any]:
    config = job.model.model_dump(mode="json", exclude={"name"})
    config["trainer"] = job.trainer.model_dump(mode="json", exclude=MACHINE)
    if job.reads().graph:
        config["graph"] = job.graph.model_dump(mode="json")
    if job.reads().history:
        config.setdefault("features", job.features.model_dump(mode="json"))
    return config
