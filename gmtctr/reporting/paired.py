"""The difference in a figure between two models on the same rows, with a 95% interval.

Two things could have turned out otherwise: which users are in the test rows, and the seeds. The
first is measured by resampling users, the same ones for both models; the second by the spread over
seeds. Their variances add, and Student's t with Welch's degrees of freedom allows for few seeds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import t as student

from gmtctr.inference.judged import EvaluationRows
from gmtctr.reporting.figures import Figure

RESAMPLES = 400


class Difference(NamedTuple):
    """The cells that a table gives a comparison. They stay empty if the rows allow none."""

    difference: float = np.nan
    low: float = np.nan
    high: float = np.nan
    verdict: str = ""


BASELINE = Difference(verdict="baseline")


def resampled(
    rows: EvaluationRows,
    score: np.ndarray,
    names: Sequence[str],
    units: np.ndarray,
    resamples: int = RESAMPLES,
) -> dict[str, np.ndarray]:
    """Each named figure of the rows as they are, and then of each resample.

    `units` are those to draw from, in order. They may include units of other rows. The draws depend
    only on their number, so models and periods share them.
    """
    place, random = units.searchsorted(rows.unit), np.random.default_rng(0)
    measures = {name: rows.measure(name, score, place) for name in names}
    found, copies = {name: np.empty(1 + resamples) for name in names}, np.ones(len(units))
    for k in range(1 + resamples):
        for name, measure in measures.items():
            found[name][k] = measure(copies)
        drawn = random.integers(len(units), size=len(units))
        copies = np.bincount(drawn, minlength=len(units)).astype(float)
    return found


def difference(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], users: int, figure: Figure
) -> Difference:
    """Compares two models, given a `resampled` figure for each seed."""
    ours, theirs = ([figure.compared(values) for values in runs] for runs in (ours, theirs))
    gap = np.mean(ours, axis=0) - np.mean(theirs, axis=0)
    if users < 2 or np.isnan(gap[0]) or np.isfinite(gap).sum() < 3:
        return Difference()
    parts = [(np.nanvar(gap[1:], ddof=1), users - 1)]
    for runs in (ours, theirs):
        if len(runs) > 1:
            parts.append((np.var([run[0] for run in runs], ddof=1) / len(runs), len(runs) - 1))
    variance, margin = sum(part for part, _ in parts), 0.0
    if variance:
        freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
        margin = student.ppf(0.975, freedom) * np.sqrt(variance)
    gain = figure.sign * gap[0]
    verdict = "better" if gain > margin else "worse" if gain < -margin else "cannot tell"
    return Difference(float(gap[0]), float(gap[0] - margin), float(gap[0] + margin), verdict)
