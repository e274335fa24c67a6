"""When figures should not be trusted, or scores not be read as probabilities."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gmtctr.runs.calibration import ENOUGH

_LEVEL = 1.1  # the factor by which predicted clicks may miss the real ones
_SHAPE = 0.2  # the calibration error that may pass, as a share of the rarer label's rate
# What chance alone explains, in units of 1 / sqrt(clicks). For the level it is three standard
# errors. The error over ten bins has a mean of at most 2.5 units, and a deviation of 0.6.
_LEVEL_BY_CHANCE, _SHAPE_BY_CHANCE = 3, 5


def too_few(figures: Mapping[str, Any], label: np.ndarray, part: str, target: str) -> list[str]:
    """A warning if these rows of a `part` cannot judge a model. `target` is "" for the first."""
    counts = {"click": int((label == 1).sum()), "row without a click": int((label == 0).sum())}
    if target:
        counts = dict(zip(("positive", "negative"), counts.values(), strict=True))
    if "pages" in figures:
        counts["page with both labels"] = figures["pages"]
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
    figures: Mapping[str, Any], label: np.ndarray, weight: np.ndarray | None, who: str, target: str
) -> list[str]:
    """A warning if test scores miss their labels by enough to matter, and more than by chance."""
    ratio, error = figures["calibration"], figures["calibration_error"]
    if ratio is None or math.isnan(ratio):
        return []
    weight = np.ones(len(label)) if weight is None else weight.astype(np.float64)
    clicks = weight[label == 1]
    noise, rate = math.sqrt(clicks @ clicks) / clicks.sum(), clicks.sum() / weight.sum()
    if ratio <= 0 or abs(math.log(ratio)) > max(math.log(_LEVEL), _LEVEL_BY_CHANCE * noise):
        fault = f"its mean score is {ratio:.3g} times the test rows' rate of {rate:.3g}"
    elif error > max(_SHAPE * min(rate, 1 - rate), _SHAPE_BY_CHANCE * noise * rate):
        fault = f"its scores miss the rate of like rows by {error:.3g} on average, of {rate:.3g}"
    else:
        return []
    return [
        f"Warning: {_of(target)}{who} is poorly calibrated: {fault}. "
        "Its scores can order rows, but do not read them as probabilities."
    ]


def _of(target: str) -> str:
    return f"for {target}, " if target else ""
