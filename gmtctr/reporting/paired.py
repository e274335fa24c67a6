"""The difference in AUC between two models on the same rows, with a 95% interval.

Two things could have turned out otherwise: which users are in the test rows, and the seeds. The
first is measured by resampling users, the same ones for both models; the second by the spread over
seeds. Their variances add, and Student's t with Welch's degrees of freedom allows for few seeds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import t as student

RESAMPLES = 400


@dataclass(frozen=True)
class Difference:
    mean: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "cannot tell"


def resampled_aucs(
    label: np.ndarray, score: np.ndarray, user: np.ndarray, resamples: int = RESAMPLES
) -> np.ndarray:
    """The AUC of the rows as they are, then of each resample; NaN where one label is missing.

    `user` counts from 0. The draws depend only on the number of users, so models share them.
    """
    order = np.argsort(score)
    positive, negative = order[label[order] == 1], order[label[order] == 0]
    below, upto = (
        np.searchsorted(score[negative], score[positive], side) for side in ("left", "right")
    )
    positive, negative = user[positive], user[negative]
    random, users = np.random.default_rng(0), int(user.max()) + 1
    aucs, copies = np.full(1 + resamples, np.nan), np.ones(users, np.int64)
    for k in range(len(aucs)):
        weight, lower = copies[positive], np.r_[0, np.cumsum(copies[negative])]
        if pairs := weight.sum() * lower[-1]:
            aucs[k] = (weight * (lower[below] + lower[upto])).sum() / 2 / pairs
        copies = np.bincount(random.integers(users, size=users), minlength=users)
    return aucs


def difference(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], users: int
) -> Difference | None:
    """Compares two models, given `resampled_aucs` for each seed. None if the rows give no AUC."""
    gap = np.mean(ours, axis=0) - np.mean(theirs, axis=0)
    if users < 2 or np.isfinite(gap).sum() < 3:
        return None
    parts = [(np.nanvar(gap[1:], ddof=1), users - 1)]
    for runs in (ours, theirs):
        if len(runs) > 1:
            parts.append((np.var([aucs[0] for aucs in runs], ddof=1) / len(runs), len(runs) - 1))
    variance, margin = sum(part for part, _ in parts), 0.0
    if variance:
        freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
        margin = student.ppf(0.975, freedom) * np.sqrt(variance)
    return Difference(float(gap[0]), float(gap[0] - margin), float(gap[0] + margin))
