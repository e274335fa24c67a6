"""A search space: the settings that tuning may change, and the values that they may take."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import model_validator

from gmtctr.errors import InputError
from gmtctr.experiments.limits import check_limits
from gmtctr.experiments.settings import Job
from gmtctr.settings import Settings

SECTIONS = ("model", "trainer", "graph")  # the others would change the rows or what they may see
RANDOM_TRIALS = 6  # before the sampler starts to learn from the results


class Range(Settings):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high.")
        if self.log and self.low <= 0:
            raise ValueError("a log range must lie above 0.")
        return self


@dataclass(frozen=True)
class Search:
    job: Job
    space: dict[str, Range | list[Any]]  # by dotted key; a list holds the choices

    @classmethod
    def parse(cls, job: Job, space: Mapping[str, Any]) -> Self:
        """Reads a search space, and checks that each setting accepts its choices or its range."""
        search = cls(job, {})
        for key, values in space.items():
            if key.split(".")[0] not in SECTIONS or "." not in key:
                raise InputError(f"search: '{key}' is not a key under model, trainer or graph.")
            if isinstance(values, Mapping):
                search.space[key] = ends = Range.parse(values, f"search.{key}")
                values = [ends.low, ends.high, ends.low + (ends.high - ends.low) / math.pi]
            elif isinstance(values, list) and values:
                search.space[key] = values
            else:
                raise InputError(f"search.{key}: give a list of choices, or {{low: A, high: B}}.")
            try:
                for value in values:
                    search.job_with({key: value})
            except InputError as error:
                raise InputError(f"search of {job.model.name}: {error}") from None
        return search

    def job_with(self, values: Mapping[str, Any]) -> Job:
        config = self.job.model_dump(mode="json")
        for key, value in values.items():
            *sections, last = key.split(".")
            inner = config
            for section in sections:
                if not isinstance(inner := inner.setdefault(section, {}), dict):
                    raise InputError(f"there is no setting {key}.")
            inner[last] = value
        return check_limits(Job.parse(config))

    def suggest(self, past: list[tuple[dict[str, Any], float]]) -> dict[str, Any]:
        """The next values to try, which follow from the seed and from `past` alone.

        `past` holds the values of each earlier trial, and its metric: higher is better.
        """
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        forms: dict[str, optuna.distributions.BaseDistribution] = {
            key: optuna.distributions.FloatDistribution(values.low, values.high, values.log)
            if isinstance(values, Range)
            else optuna.distributions.CategoricalDistribution(list(map(json.dumps, values)))
            for key, values in self.space.items()
        }
        ranges = {key for key, values in self.space.items() if isinstance(values, Range)}
        seed = (self.job.seed * 1_000_003 + len(past)) % 2**32
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for values, metric in past:
            params = {k: v if k in ranges else json.dumps(v) for k, v in values.items()}
            study.add_trial(optuna.create_trial(params=params, distributions=forms, value=metric))
        return {k: v if k in ranges else json.loads(v) for k, v in study.ask(forms).params.items()}
