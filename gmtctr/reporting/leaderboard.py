"""One line for each contender: its figures over seeds, and how it stands against a baseline."""

from typing import Any

import numpy as np
import pandas as pd

from gmtctr.data.times import parse_duration
from gmtctr.errors import InputError
from gmtctr.metrics import PAGE_FIGURES
from gmtctr.reporting.collect import Contender, Contest
from gmtctr.reporting.figures import FIGURES, OF_LISTS, has_pages
from gmtctr.reporting.paired import BASELINE, Difference, difference, resampled

Draws = dict[tuple[str, str], list[np.ndarray]]  # by contender and figure; one for each seed


def choose_baseline(contest: Contest, name: str | None) -> tuple[Contender, str]:
    """The baseline, and the reason for choosing it."""
    metric, figure = contest.metric, FIGURES[contest.metric]
    given = any(model.test(metric).notna().any() for model in contest.models)
    able = [c for c in contest.contenders if not given or c.test(metric).notna().any()]
    for contender in able:
        if contender.name == name:
            return contender, "as chosen"
    if any(contender.name == name for contender in contest.contenders):
        raise InputError(
            f"baseline: the scores of {name} are no probabilities, so they have no "
            f"{figure.title}. Choose another baseline= or metric=."
        )
    for contender in able:
        if contender.scores and not contender.runs:
            return contender, "the scores in the log"
    best = max(contest.models, key=lambda model: figure.merit(model.valid(metric)))
    return best, "the best on validation rows"


def paired_figures(contest: Contest) -> list[str]:
    """The figures that get an interval, with the deciding one first."""
    if contest.metric in OF_LISTS:
        return list(dict.fromkeys([contest.metric, *OF_LISTS]))
    pages = PAGE_FIGURES if has_pages(contest.contenders[0].figures[0]) else ()
    by_user = ["gauc"] if contest.contenders[0].test("gauc").notna().any() else []
    return list(dict.fromkeys([contest.metric, *pages, "auc", "logloss", *by_user]))


def draws_of(contest: Contest, names: list[str], units: np.ndarray) -> Draws:
    """The resamples of the named figures, for each contender that has them."""
    draws: Draws = {}
    for contender in contest.contenders:
        given = [name for name in names if contender.test(name).notna().all()]
        for score in contender.scores if given else ():
            for name, values in resampled(contest.rows, score, given, units).items():
                draws.setdefault((contender.name, name), []).append(values)
    return draws


def differences(contest: Contest, baseline: str, draws: Draws | None = None) -> pd.DataFrame:
    """A line for each figure and contender, with its paired difference from the baseline."""
    names, alone, lines = paired_figures(contest), len(contest.contenders) == 1, []
    if draws is None:
        draws = {} if alone else draws_of(contest, names, np.unique(contest.rows.unit))
    for name in names:
        users, theirs = len(contest.rows.units_behind(name)), draws.get((baseline, name))
        for contender in contest.contenders:
            gap = Difference()
            if contender.name == baseline and not alone:
                gap = BASELINE
            elif not alone and theirs and (ours := draws.get((contender.name, name))):
                gap = difference(ours, theirs, users, FIGURES[name])
            line = {"target": contest.target, "figure": name, "model": contender.name}
            lines.append(line | {"value": contender.test(name).mean()} | gap._asdict())
    return pd.DataFrame(lines)


def leaderboard(contest: Contest, gaps: pd.DataFrame) -> pd.DataFrame:
    """`gaps` are the contest's `differences`."""
    against = gaps[gaps["figure"] == contest.metric][list(Difference._fields)].to_dict("records")
    pairs = zip(contest.contenders, against, strict=True)
    return pd.DataFrame([_line(contest, contender, gap) for contender, gap in pairs])


def _history(contender: Contender) -> str:
    if not contender.runs:
        return "unknown" if contender.scores else "positives"
    metrics = contender.runs[0].metrics
    late = f", {metrics['delay']} late" if parse_duration(metrics["delay"]) else ""
    return metrics["visibility"] + late if metrics["reads_history"] else "none"


def _line(contest: Contest, contender: Contender, against: dict[Any, Any]) -> dict[str, Any]:
    figures: dict[str, float] = {}
    for name in FIGURES:
        figures |= {name: (values := contender.test(name)).mean(), f"{name}_sd": values.std()}
    return {
        "test_rows": len(contest.rows),
        "pages": contender.figures[0].get("pages", 0),
        "requests": contender.figures[0].get("requests", 0),
        "target": contest.target,
        "model": contender.name,
        "seeds": len(contender.runs),
        **figures,
        "valid_auc": contender.valid("auc").mean(),
        "valid_page_auc": contender.valid("page_auc").mean(),
        "metric": contest.metric,
        **against,
        "history": _history(contender),
        "sampled_negatives": contest.runs[0].metrics["sampled_negatives"],
        "parameters": contender.metric("parameters").mean(),
        "train_seconds": contender.metric("train_seconds").mean(),
    }
