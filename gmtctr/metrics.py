"""How good scores are. A figure that the rows cannot give is None.

Every figure takes a `weight` for each row. A row of weight 0 counts for nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

PAGE_FIGURES = ("page_auc", "page_ndcg", "page_mrr")
NDCG_PLACES = 10
CALIBRATION_BINS = 10
_GROUPED_ROWS = 2**20  # that are ranked at a time

Weight = np.ndarray | None


def auc(label: np.ndarray, score: np.ndarray, weight: Weight = None) -> float | None:
    """The chance that a click scores above a row without one. A tie counts half."""
    hit = label == 1
    positives, negatives = _total(hit, weight), _total(~hit, weight)
    if not (positives and negatives):
        return None
    if np.isnan(score).any():
        return np.nan
    clicked, others, sides = score[hit], score[~hit], ("left", "right")
    if weight is None:
        clicked.sort()
        others.sort()
        wins = sum(int(others.searchsorted(clicked, side).sum()) for side in sides)
    else:
        order = others.argsort()
        below = np.r_[0, weight[~hit][order].cumsum(dtype=np.float64)]
        wins = sum(weight[hit] @ below[others[order].searchsorted(clicked, s)] for s in sides)
    return float(wins / 2 / positives / negatives)


def _total(values: np.ndarray, weight: Weight) -> float:
    return float(_weighed(values, weight).sum(dtype=np.float64))


def _weighed(values: np.ndarray, weight: Weight) -> np.ndarray:
    return values if weight is None else values * weight


def weights_of(weight: Weight, rows: np.ndarray) -> Weight:
    return None if weight is None else weight[rows]


def as_sampled(score: np.ndarray, negative_rate: float) -> np.ndarray:
    """The chance of a click among rows that keep only this share of the negatives."""
    return score if negative_rate == 1 else score / (score + (1 - score) * negative_rate)


def row_losses(label: np.ndarray, score: np.ndarray) -> np.ndarray:
    return -np.log(np.where(label == 1, score, 1 - score.astype(np.float64)).clip(min=1e-15))


def log_loss(label: np.ndarray, score: np.ndarray, weight: Weight = None) -> float:
    return float(np.average(row_losses(label, score), weights=weight))


def calibration_error(label: np.ndarray, score: np.ndarray, weight: Weight = None) -> float:
    """The mean gap between score and click rate, over ten bins of equal weight by score."""
    if weight is None:
        sizes = -(-np.arange(1, CALIBRATION_BINS) * len(score) // CALIBRATION_BINS)
        edges, total = np.sort(score)[sizes - 1], float(len(score))
    else:
        order = score.argsort()
        filled = weight[order].cumsum(dtype=np.float64)
        shares = np.arange(1, CALIBRATION_BINS) * filled[-1] / CALIBRATION_BINS
        edges, total = score[order[filled.searchsorted(shares)]], filled[-1]
    bins = np.searchsorted(edges, score)  # equal scores stay together
    return float(np.abs(np.bincount(bins, _weighed(score - label, weight))).sum() / total)


class _Ranking:
    """The rows of each group that has both labels, from the best score down."""

    def __init__(self, label: np.ndarray, score: np.ndarray, group: np.ndarray, weight: Weight):
        weight = np.ones(len(label)) if weight is None else weight.astype(np.float64)
        number = pd.factorize(group)[0]
        gain = np.where(label == 1, weight, 0)
        both = (np.bincount(number, gain) > 0) & (np.bincount(number, weight - gain) > 0)
        rows = np.flatnonzero(both[number] & (weight > 0))
        rows = rows[np.lexsort((-score[rows], number[rows]))]
        self.gain, self.skipped = gain[rows], (weight - gain)[rows]
        self.group = (both.cumsum() - 1)[number[rows]]  # of each row, numbered from 0
        opens = np.diff(self.group, prepend=-1) > 0
        self.starts = np.flatnonzero(opens)  # of each group
        self.first_rows = rows[self.starts]  # a row of each group, as the caller numbers them
        self.place = np.arange(len(rows)) - self.starts[self.group]  # from 0
        ranked = score[rows]
        opens[1:] |= ranked[1:] != ranked[:-1]
        self.tie = opens.cumsum() - 1  # a number that a group's equal scores share
        self.tie_starts = np.flatnonzero(opens)
        self._undefined = np.where(self.sum(np.isnan(ranked)) > 0, np.nan, 0)

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.group, values)

    def _over_tie(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.tie, values)[self.tie]

    def _above(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum of the values that score higher in its group."""
        before = values.cumsum() - values
        return before[self.tie_starts][self.tie] - before[self.starts][self.group]

    def auc(self) -> np.ndarray:
        lost = self.gain * (self._above(self.skipped) + self._over_tie(self.skipped) / 2)
        return 1 - self.sum(lost) / self.sum(self.gain) / self.sum(self.skipped) + self._undefined

    def ndcg(self) -> np.ndarray:
        """A click's gain is its weight. Tied rows share their places evenly."""
        discount = (self.place < NDCG_PLACES) / np.log2(self.place + 2)
        shared = self._over_tie(discount) / np.bincount(self.tie)[self.tie]
        best = self.gain[np.lexsort((-self.gain, self.group))]
        return self.sum(self.gain * shared) / self.sum(best * discount) + self._undefined

    def mrr(self) -> np.ndarray:
        """One over the place of the first click, averaged over every order of tied rows."""
        hit = (self.gain > 0).astype(np.int64)
        size, clicks = np.bincount(self.tie)[self.tie], self._over_tie(hit).astype(np.int64)
        after = size - 1 - (np.arange(len(hit)) - self.tie_starts[self.tie])
        at = np.flatnonzero((self._above(hit) == 0) & (clicks > 0) & (after >= clicks - 1))
        factorial = np.r_[0, np.log(np.arange(1, size.max(initial=0) + 1)).cumsum()]

        def log_choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
            return factorial[n] - factorial[k] - factorial[n - k]

        # The first click is at this place when the tie's other clicks all stand after it.
        chance = np.exp(log_choose(after[at], clicks[at] - 1) - log_choose(size[at], clicks[at]))
        return np.bincount(self.group[at], chance / (self.place[at] + 1)) + self._undefined

    def first(self) -> np.ndarray:
        """Whether the first row is a positive, averaged over every order of tied rows."""
        return (self._over_tie(self.gain > 0) / np.bincount(self.tie)[self.tie])[self.starts]

    def total_weight(self) -> np.ndarray:
        return self.sum(self.gain + self.skipped)

    def mean_click_weight(self) -> np.ndarray:
        return self.sum(self.gain) / self.sum(self.gain > 0)


_Measure = Callable[[_Ranking], np.ndarray]
# The figures that are means over groups: what is measured in each group, and what it weighs.
_GROUPED: dict[str, tuple[_Measure, _Measure]] = {
    "gauc": (_Ranking.auc, _Ranking.total_weight),  # over users
    "page_auc": (_Ranking.auc, _Ranking.mean_click_weight),
    "page_ndcg": (_Ranking.ndcg, _Ranking.mean_click_weight),
    "page_mrr": (_Ranking.mrr, _Ranking.mean_click_weight),
    "page_first": (_Ranking.first, _Ranking.mean_click_weight),
}


def by_group(
    figure: str, label: np.ndarray, score: np.ndarray, group: np.ndarray, weight: Weight = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each page or user with both labels: one of its rows, its figure, and its weight.

    The order of the groups does not depend on the scores.
    """
    shares = len(group) // _GROUPED_ROWS + 1
    share = pd.util.hash_array(group) % shares if shares > 1 else np.zeros(len(group), np.int8)
    found = []
    for number in range(shares):
        rows = np.flatnonzero(share == number)
        ranking = _Ranking(label[rows], score[rows], group[rows], weights_of(weight, rows))
        found.append((rows[ranking.first_rows], *(of(ranking) for of in _GROUPED[figure])))
    rows, values, weights = map(np.concatenate, zip(*found, strict=True))
    return rows, values, weights


def _mean(rows: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float | None:
    return float(np.average(values, weights=weights)) if len(rows) else None


def group_mean(
    figure: str, label: np.ndarray, score: np.ndarray, group: np.ndarray, weight: Weight = None
) -> float | None:
    """GAUC or a page figure: the weighted mean over the users or pages that have both labels."""
    return _mean(*by_group(figure, label, score, group, weight))


page_auc = partial(group_mean, "page_auc")


def summarise(label: np.ndarray, score: np.ndarray, weight: Weight = None) -> dict[str, Any]:
    figures: dict[str, Any] = {"rows": len(label), "auc": auc(label, score, weight)}
    counted, clicks = len(label) if weight is None else weight.any(), _total(label, weight)
    if figures["auc"] is None:
        figures["auc_missing"] = "the rows have one label only" if counted else "no rows"
    return figures | {
        "logloss": log_loss(label, score, weight) if counted else None,
        "calibration": float(_weighed(score, weight).sum() / clicks) if clicks else None,
        "calibration_error": calibration_error(label, score, weight) if counted else None,
    }


def summarise_pages(
    label: np.ndarray, score: np.ndarray, page: np.ndarray, weight: Weight = None
) -> dict[str, Any]:
    """The number of pages with both labels, and the means over them."""
    found = {name: by_group(name, label, score, page, weight) for name in PAGE_FIGURES}
    return {"pages": len(found["page_auc"][0])} | {name: _mean(*found[name]) for name in found}
