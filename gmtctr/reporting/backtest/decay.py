"""What a model loses as it ages: an earlier fold's against the fresh one, on the same rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gmtctr.experiments.backtest import later_scores
from gmtctr.experiments.backtest_periods import Period
from gmtctr.inference.assessment import comparable
from gmtctr.inference.judged import EvaluationRows
from gmtctr.reporting.backtest.pooling import Pool, named, over_periods
from gmtctr.reporting.figures import FIGURES
from gmtctr.reporting.paired import Difference, difference, resampled
from gmtctr.reporting.verdicts import gap_text

_COLUMNS = ["model", "metric", "periods_old", "age", "periods", "fresh", "aged"]
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def decay_table(pool: Pool, periods: Sequence[Period]) -> pd.DataFrame:
    """A line for each model and age, over all the periods in which it has that age."""
    metric, lines = pool.whole.metric, []
    runs = (period.runs[0] for period in pool.periods)
    places = [run.test_rows() - len(run.dataset().log) for run in runs]  # as in `later_scores`
    for name in (model.name for model in pool.whole.models):
        aged = {start: _aged(pool, name, start, places) for start in range(len(periods) - 1)}
        for old in range(1, len(periods)):
            later = [k for k in range(old, len(periods)) if k in aged[k - old]]
            if not later:
                continue
            ours = over_periods([aged[k - old][k] for k in later])
            fresh = over_periods([pool.draws[k][name, metric] for k in later])
            users = EvaluationRows.joined([pool.periods[k].rows for k in later]).units_behind(
                metric
            )
            age = np.mean([periods[k].start - periods[k - old].start for k in later])
            means = (np.mean(draws, axis=0)[0] for draws in (fresh, ours))
            cells = name, metric, old, pd.Timedelta(round(age), "us"), len(later), *means
            gap = difference(ours, fresh, len(users), FIGURES[metric])
            lines.append((*cells, *gap))
    return pd.DataFrame(lines, columns=[*_COLUMNS, *Difference._fields])


def _aged(
    pool: Pool, name: str, fold: int, places: list[np.ndarray]
) -> dict[int, list[np.ndarray]]:
    """The resamples of one fold's model, for each later period that gives the figure."""
    metric, model = pool.whole.metric, named(pool.periods[fold], name)
    scores, found = [later_scores(run.folder) for run in model.runs], {}
    for k in range(fold + 1, len(pool.periods)):
        if (name, metric) in pool.draws[k]:
            period, rate = pool.periods[k], model.settings["data.negative_rate"]
            aged = (comparable(score.loc[places[k]].to_numpy(), rate) for score in scores)
            found[k] = [resampled(period.rows, s, [metric], pool.units)[metric] for s in aged]
    return found


def age_text(age: pd.Timedelta) -> str:
    seconds = age.total_seconds()
    unit = next((unit for unit, length in _UNITS.items() if seconds >= 2 * length), "second")
    count = f"{float(f'{seconds / _UNITS[unit]:.2g}'):g}"
    return f"{count} {unit}{'s' * (count != '1')}"


def advice(decay: pd.DataFrame) -> list[str]:
    """For each model, how often to retrain it."""
    by_model = decay[decay["verdict"] != ""].groupby("model", sort=False)
    return [_advice(str(model), lines.to_dict("records")) for model, lines in by_model]


def _advice(model: str, lines: Sequence[dict[Any, Any]]) -> str:
    worse = next((line for line in lines if line["verdict"] == "worse"), None)
    line = worse or lines[-1]
    age, gap = age_text(line["age"]), gap_text(line, line["metric"])
    if not worse:
        return (
            f"These periods show no clear loss when {model} goes {age} without retraining: it is "
            f"then at {gap} against a fresh one. Retrain at least that often, since longer gaps "
            "were not tried."
        )
    rest = "A shorter period= shows whether retraining more often would pay."
    if earlier := lines[: lines.index(worse)]:
        rest = f"Up to {age_text(earlier[-1]['age'])} it shows no clear loss."
    return (
        f"Retrain {model} at least every {age}. At that age it is worse than a fresh one, at "
        f"{gap}. {rest}"
    )
