"""The rows that models are judged on, and each figure of them when users are drawn again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from gmtctr.data.dataset import NOBODY, Log
from gmtctr.metrics import CALIBRATION_BINS, by_group, row_losses, weights_of

# From the number of copies of each unit to the figure of those copies, or NaN if they give none.
Measure = Callable[[np.ndarray], float]


@dataclass(frozen=True)
class EvaluationRows:
    """Rows whose label is known."""

    label: np.ndarray
    # What is drawn as a whole: the user. For a row with no user it is negative, and stands for the
    # row's page or else for the row itself.
    unit: np.ndarray
    page: np.ndarray | None = None
    weight: np.ndarray | None = None

    @classmethod
    def of(cls, log: Log, rows: np.ndarray, target: int = 0) -> Self:
        user, page = log.user[rows], None if log.page is None else log.page[rows]
        unit = np.where(user == NOBODY, -1 - (rows if page is None else page), user)
        return cls(log.labels_of(target)[rows], unit, page, weights_of(log.weight, rows))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Rows of one log, end to end."""
        columns = [[getattr(part, field.name) for part in parts] for field in fields(cls)]
        arrays: list[Any] = [
            None if pieces[0] is None else np.concatenate(pieces) for pieces in columns
        ]
        return cls(*arrays)

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: np.ndarray) -> Self:
        page = None if self.page is None else self.page[rows]
        return type(self)(self.label[rows], self.unit[rows], page, weights_of(self.weight, rows))

    def pages(self) -> int:
        """How many have both labels."""
        return 0 if self.page is None else len(self._one_row_of_each(self.page))

    def units_behind(self, name: str) -> np.ndarray:
        """The units that count in a figure. A mean over pages or users leaves some out."""
        group = self.page if name.startswith("page_") else self.unit if name == "gauc" else None
        unit = self.unit if group is None else self.unit[self._one_row_of_each(group)]
        return np.unique(unit[unit > 0] if name == "gauc" else unit)

    def _one_row_of_each(self, group: np.ndarray) -> np.ndarray:
        """One row of each group that has both labels."""
        return by_group("gauc", self.label, np.zeros(len(self)), group, self.weight)[0]

    def figure(self, name: str, score: np.ndarray) -> float:
        return self.measure(name, score, np.zeros(len(self), np.intp))(np.ones(1))

    def measure(self, name: str, score: np.ndarray, place: np.ndarray) -> Measure:
        """`place` says for each row where its unit stands among the copies."""
        label = self.label
        weight = np.ones(len(self)) if self.weight is None else self.weight.astype(np.float64)
        if name == "auc":
            return _auc(label, score, weight, place)
        if name == "calibration_error":
            return _calibration_error(label, score, weight, place)
        if name == "calibration":
            return _ratio(weight * score, weight * label, place)
        if name == "top_tenth":  # the rate of positives among the rows with the highest scores
            top = weight * (score >= np.quantile(score, 0.9))
            return _ratio(top * label, top, place)
        if name == "logloss":
            return _ratio(weight * row_losses(label, score), weight, place)
        group = self.page if name.startswith("page_") else self.unit
        assert group is not None
        if name == "gauc":
            weight = weight * (self.unit > 0)
        rows, values, weights = by_group(name, label, score, group, weight)
        return _ratio(values * weights, weights, place[rows])


def _ratio(above: np.ndarray, below: np.ndarray, place: np.ndarray) -> Measure:
    sums = np.stack([np.bincount(place, above), np.bincount(place, below)])

    def measure(copies: np.ndarray) -> float:
        total, count = sums @ copies[: sums.shape[1]]
        return total / count if count else np.nan

    return measure


def _auc(label: np.ndarray, score: np.ndarray, weight: np.ndarray, place: np.ndarray) -> Measure:
    order = np.argsort(score)
    clicks, others = order[label[order] == 1], order[label[order] == 0]
    below, upto = (score[others].searchsorted(score[clicks], side) for side in ("left", "right"))
    sides = [(weight[rows], place[rows]) for rows in (clicks, others)]
    lower = np.zeros(len(others) + 1)  # the weight of the k lowest rows without a click

    def measure(copies: np.ndarray) -> float:
        clicked, skipped = (weights * copies[at] for weights, at in sides)
        skipped.cumsum(out=lower[1:])
        pairs = clicked.sum() * lower[-1]
        return clicked @ (lower[below] + lower[upto]) / 2 / pairs if pairs else np.nan

    return measure


def _calibration_error(
    label: np.ndarray, score: np.ndarray, weight: np.ndarray, place: np.ndarray
) -> Measure:
    order = np.argsort(score)
    ranked, gap, weight, place = score[order], (score - label)[order], weight[order], place[order]

    def measure(copies: np.ndarray) -> float:
        drawn = weight * copies[place]
        if not drawn.any():
            return np.nan
        filled = drawn.cumsum()
        shares = np.arange(1, CALIBRATION_BINS) * filled[-1] / CALIBRATION_BINS
        ends = ranked.searchsorted(ranked[filled.searchsorted(shares)], "right")
        reached = (drawn * gap).cumsum()[np.r_[ends, len(drawn)] - 1]
        return np.abs(np.diff(reached, prepend=0)).sum() / filled[-1]

    return measure
