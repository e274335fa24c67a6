"""The map from a model's logits to probabilities, and how it is fitted to validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gmtctr.runs.manifest import CORRECTION
from gmtctr.runs.upgrade import upgraded_correction
from gmtctr.storage import read_json, write_json

ENOUGH = 30  # clicks, and as many other rows: with fewer, the click rate itself is too uncertain
_SLOPES = (0.05, 20.0)  # positive, so that the order of scores never changes
_SLOPE_PRIOR = 10.0  # the precision of a normal prior around a slope of 1


@dataclass(frozen=True)
class Calibration:
    """Each target's probability is σ(slope · logit + shift), and at most that of its `given`."""

    shift: tuple[float, ...] = (0.0,)
    slope: tuple[float, ...] = (1.0,)
    given: tuple[int | None, ...] = (None,)
    # For ever longer times since the last event: that time, then each target's shift and slope.
    stale: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def neutral(cls, given: Sequence[int | None]) -> Self:
        return cls((0.0,) * len(given), (1.0,) * len(given), tuple(given))

    def __call__(self, logits: Tensor) -> Tensor:
        """(rows, targets), in float64."""
        logits = logits.double()
        scores = (logits * logits.new_tensor(self.slope) + logits.new_tensor(self.shift)).sigmoid()
        if len(self.given) == 1:
            return scores
        columns = list(scores.unbind(1))
        for k, given in enumerate(self.given):
            if given is not None:
                columns[k] = torch.minimum(columns[k], columns[given])
        return torch.stack(columns, dim=1)

    def after_silence(self, scores: np.ndarray, silence: np.ndarray) -> np.ndarray:
        """Corrects the `scores` of rows that have heard of no impression for so many microseconds.

        A model that was trained on fresh history is too sure of a stale one.
        """
        if not self.stale or not (stale := silence > self.stale[0][0]).any():
            return scores
        times, *knots = np.array(self.stale).T
        both = np.column_stack([np.interp(silence[stale], times, knot) for knot in knots])
        logits = both[:, ::2] + both[:, 1::2] * _log_odds(scores[stale])
        scores = scores.copy()
        scores[stale] = self.neutral(self.given)(torch.from_numpy(logits)).numpy()
        return scores

    def then(self, target: int, shift: float, slope: float = 1.0) -> Self:
        """This map, followed by another one for a target."""
        shifts, slopes = list(self.shift), list(self.slope)
        shifts[target], slopes[target] = slope * shifts[target] + shift, slope * slopes[target]
        return replace(self, shift=tuple(shifts), slope=tuple(slopes))

    def save(self, folder: Path) -> None:
        if self != self.neutral(self.given):
            write_json(
                folder / CORRECTION, {"shift": self.shift, "slope": self.slope, "stale": self.stale}
            )

    @classmethod
    def load(cls, folder: Path, given: Sequence[int | None]) -> Self:
        if not (folder / CORRECTION).exists():
            return cls.neutral(given)
        stored = upgraded_correction(read_json(folder / CORRECTION))
        stale = tuple(map(tuple, stored["stale"]))
        return cls(tuple(stored["shift"]), tuple(stored["slope"]), tuple(given), stale)


def _log_odds(scores: np.ndarray) -> np.ndarray:
    scores = scores.clip(1e-15, 1 - 1e-15)
    return np.log(scores / (1 - scores))


def platt(
    label: np.ndarray, score: np.ndarray, weight: np.ndarray | None, fit_slope: bool
) -> tuple[float, float]:
    """The shift and the slope, on the log-odds of `score`, that best predict `label`.

    A label may be a probability.
    """
    from scipy.optimize import minimize  # which scoring need not wait for
    from scipy.special import expit, log_expit

    z = _log_odds(score)
    weight = np.ones(len(z)) if weight is None else weight / weight.mean()
    centre = float(z.mean())  # which makes the two nearly independent
    z = z - centre

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        fitted, excess = values[0] + values[1] * z, values[1] - 1
        error = weight * (expit(fitted) - label)
        likelihood = label * log_expit(fitted) + (1 - label) * log_expit(-fitted)
        total = _SLOPE_PRIOR * excess**2 / 2 - weight @ likelihood
        return total, np.array([error.sum(), error @ z + _SLOPE_PRIOR * excess])

    bounds = [(None, None), _SLOPES if fit_slope else (1.0, 1.0)]
    level, slope = minimize(loss, [centre, 1.0], jac=True, bounds=bounds).x.tolist()
    return level - slope * centre, slope
