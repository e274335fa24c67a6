"""When figures should not be trusted, or scores not be read as probabilities."""

import math
from collections.abc import Sequence

import numpy as np

from gmtctr.inference.judged import EvaluationRows
from gmtctr.metrics import calibration_error
from gmtctr.runs.calibration import ENOUGH

_LEVEL = 1.1  # the factor by which predicted clicks may miss the real ones
_SHAPE = 0.2  # the calibration error that may pass, as a share of the rarer label's rate
# What chance alone explains, in relative standard errors of the number of clicks. The calibration
# error of true probabilities, over ten bins, has a mean of at most 2.5 and a deviation of 0.6.
_LEVEL_BY_CHANCE, _SHAPE_BY_CHANCE = 3, 5


def too_few(rows: EvaluationRows, part: str, target: str) -> list[str]:
    """A warning if these rows of a `part` cannot judge a model. `target` is "" for the first."""
    counts = {"positive": int((rows.label == 1).sum()), "negative": int((rows.label == 0).sum())}
    if rows.page is not None:
        counts["page with both labels"] = rows.pages()
    for name, count in counts.items():
        if count < ENOUGH:
            noun, space, rest = name.partition(" ")
            effect = "their figures are" if part == "test" else "early stopping is"
            return [
                f"Warning: {_of(target)}the {part} rows hold only {count} "
                f"{noun}{'s' * (count != 1)}{space}{rest}. That is too few to judge by: with fewer "
                f"than {ENOUGH}, {effect} mostly noise. Give a longer log, or hold out more of it."
            ]
    return []


def miscalibrated(
    rows: EvaluationRows, scores: Sequence[np.ndarray], who: str, target: str
) -> list[str]:
    """A warning if test scores miss their labels by enough to matter, and more than by chance.

    `scores` are probabilities, for each seed.
    """
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight.astype(np.float64)
    if not (clicks := weight @ rows.label):
        return []
    score, rate = np.mean(scores, axis=0), clicks / weight.sum()
    ratio = weight @ score / clicks
    error = np.mean(
        [calibration_error(rows.label, seed_scores, rows.weight) for seed_scores in scores]
    )
    # The clicks of one user can come together, as when a purchase makes several views positive.
    misses = weight * (rows.label - score / (ratio or 1))
    by_user = np.bincount(np.unique(rows.unit, return_inverse=True)[1], misses)
    noise = math.sqrt(max(by_user @ by_user, weight**2 @ rows.label)) / clicks
    if ratio <= 0 or abs(math.log(ratio)) > max(math.log(_LEVEL), _LEVEL_BY_CHANCE * noise):
        fault = f"its mean score is {ratio:.3g} times the test rows' rate of {rate:.3g}"
    elif error > max(_SHAPE * min(rate, 1 - rate), _SHAPE_BY_CHANCE * noise * rate):
        fault = f"its calibration error is {error:.3g}, where the test rows' rate is {rate:.3g}"
    else:
        return []
    return [
        f"Warning: {_of(target)}{who} is poorly calibrated: {fault}. "
        "Its scores can order rows, but do not read them as probabilities."
    ]


def _of(target: str) -> str:
    return f"for {target}, " if target else ""
