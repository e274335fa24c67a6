"""One verdict over several periods.

A pooled figure is the mean of the periods' figures. Scores of different folds come from different
weights, so they are never ranked against each other. A user is resampled in all periods at once.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gmtctr.errors import InputError
from gmtctr.experiments.backtest import Folds, run_name
from gmtctr.inference.judged import EvaluationRows
from gmtctr.reporting.collect import Contender, Contest, contests, further_contests
from gmtctr.reporting.figures import OF_ROWS
from gmtctr.reporting.leaderboard import Draws, draws_of, paired_figures
from gmtctr.runs.folder import Run


@dataclass(frozen=True)
class Pool:
    """One target's contest in each period, and the contest over all of them."""

    periods: list[Contest]
    whole: Contest
    units: np.ndarray  # those that are resampled
    draws: list[Draws]  # of each period

    @property
    def mean_draws(self) -> Draws:
        keys = dict.fromkeys(key for draws in self.draws for key in draws)
        return {
            key: over_periods([period[key] for period in self.draws if key in period])
            for key in keys
        }


def over_periods(draws: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """From the resamples of each period and seed to those of each seed."""
    return list(np.mean(draws, axis=0))


def period_contests(folds: Folds, metric: str | None) -> list[Contest]:
    """Among the jobs that ended well in every fold, so that all are judged on the same periods."""
    numbers = range(len(folds.periods))
    jobs = [
        job for job in folds.names if all(run_name(k, job) not in folds.failures for k in numbers)
    ]
    if not jobs:
        name, cause = next(iter(folds.failures.items()))
        raise InputError(f"No job has ended well in every fold. {name} failed: {cause}")
    found, names = [], dict[str, str]()
    for number in numbers:
        contest, *others = contests(
            [Run.skim(folds.out / run_name(number, j)) for j in jobs], metric
        )
        if others:
            raise InputError("The jobs' test rows differ. Give each its own backtest and out=.")
        # A name may hold the data's fingerprint, which changes with the fold.
        renamed = [
            replace(c, name=names.setdefault(c.runs[0].folder.name, c.name)) if c.runs else c
            for c in contest.contenders
        ]
        found.append(replace(contest, contenders=renamed))
    return found


def further_periods(periods: Sequence[Contest], metric: str | None) -> list[list[Contest]]:
    """For each further target, its contests."""
    found = defaultdict(list)
    for period in periods:
        for contest in further_contests(period, metric):
            found[contest.target, frozenset(c.name for c in contest.contenders)].append(contest)
    return list(found.values())


def pooled(periods: Sequence[Contest], metric: str | None) -> Pool:
    first, rows = periods[0], EvaluationRows.joined([period.rows for period in periods])
    contenders = [_over_time([named(p, c.name) for p in periods]) for c in first.contenders]
    whole = Contest.ranked(rows, contenders, metric, first.datasets, first.target)
    # Every period follows the order and the figure of the whole.
    periods = [
        replace(p, metric=whole.metric, contenders=[named(p, c.name) for c in whole.contenders])
        for p in periods
    ]
    names, units = paired_figures(whole), np.unique(rows.unit)
    return Pool(periods, whole, units, [draws_of(period, names, units) for period in periods])


def named(contest: Contest, name: str) -> Contender:
    return next(contender for contender in contest.contenders if contender.name == name)


def _over_time(folds: Sequence[Contender]) -> Contender:
    """Pools a contender's periods. Only the first fold's validation rows are no test rows."""
    figures = [_means(periods) for periods in zip(*(fold.figures for fold in folds), strict=True)]
    scores = [
        np.concatenate(periods) for periods in zip(*(fold.scores for fold in folds), strict=True)
    ]
    return replace(folds[0], runs=folds[-1].runs, scores=scores, figures=figures)


def _means(periods: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Each figure's mean over the periods that give it."""
    table = pd.DataFrame(
        [{name: period.get(name) for name in OF_ROWS} for period in periods], dtype=float
    )
    pages = {"pages": sum(period["pages"] for period in periods)} if "pages" in periods[0] else {}
    return {str(name): mean for name, mean in table.mean().items()} | pages
