"""Finds labels that a later row would read before they came about, from how rows follow each other.

When one purchase labels every view before it, a positive view hardly ever follows a negative one.
A strong taste or mood also makes labels agree, but it leaves more to chance.
"""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from gmtctr.data.dataset import NOBODY, OPEN, TRAIN, Dataset, Log
from gmtctr.data.lookup import paired
from gmtctr.data.schema import ITEM
from gmtctr.data.times import LATEST, SECOND

_ROWS = 1_000_000  # the latest training rows; a sample would part the rows of a pair
_LEAST = 30  # repeats of each label
_FORETOLD = 0.92  # the share of positive repeats that follow a positive, less two standard errors
_BY_ITEM = 0.8  # from this rate of positives, the items explain the agreement
_MATTERS = 0.02  # the share of all positives that those must be
_VISIT, _REQUEST = 1800 * SECOND, 5 * SECOND  # the longest gap within each
_WITHIN_VISIT, _MOST_KEYS = 0.65, 12  # a mood gives about half of this contrast
_LINES, _MORE_THAN_NEGATIVES = 0.8, 0.6  # shares of positives that follow an impression at once


@dataclass(frozen=True)
class Echo:
    of: str  # what the rows have in common
    foretold: float | None  # the share of repeats that agree; None if they exclude each other
    spans: np.ndarray  # from the first row to the last, of each run of positives


def find_echo(log: Log, labels: np.ndarray, unseen: int = 0) -> Echo | None:
    """`labels` has one for each row of the log. Rows less than `unseen` apart do not count."""
    for of in ("user", "user and item"):
        first, second = _repeats(log, labels, of != "user")
        seen = log.time[first] + unseen < log.as_of[second]
        gap = np.where(seen, log.time[second] - log.time[first], 0)
        rare = 2 * labels[second].sum() < len(second)
        before, after = labels[first] == rare, labels[second] == rare
        # The longest gap up to which six in seven follow a positive.
        order = np.flatnonzero(after & seen)[np.argsort(gap[after & seen], kind="stable")]
        if not len(order):
            continue
        near = gap <= gap[order[np.where(before[order], 1, -6).cumsum().argmax()]]
        (neither, fresh), (ended, both) = _crosstab(before, after, near & seen)
        positives = (labels[_latest_rows(log)] == rare).sum()
        if both < max(_LEAST, _MATTERS * positives) or neither < _LEAST:
            continue
        foretold = both / (both + fresh)
        error = np.sqrt((foretold * (1 - foretold) + 0.01) / (both + fresh))
        contrast = both / (both + ended) - fresh / (fresh + neither)
        if foretold - 2 * error < _FORETOLD or contrast < 0.4:
            continue
        if _among_other_users(log, labels == rare, first[near & seen & after]) < _BY_ITEM:
            linked = near & before & after
            return Echo(of, foretold, _spans(log, first[linked], second[linked]))
    return None


def find_visit_echo(dataset: Dataset) -> Echo | None:
    """Finds an agreement that is not total, but far stronger within a visit than across visits.

    It may hold only among rows with the same category. Or the rows may exclude each other.
    """
    log = dataset.log
    rows = _latest_rows(log)[-_ROWS // 5 :]
    positive = log.label == (2 * log.label[rows].sum() < len(rows))
    columns = [*zip(dataset.context.fields, log.context.categories[rows].T, strict=False)]
    if (items := dataset.entities.get(ITEM)) is not None:
        of_item = items.values.categories[items.rows_at(log.item[rows], log.as_of[rows])]
        columns[:0] = zip(items.encoders.fields, of_item.T, strict=False)
    keys = {"user": 0 * rows} | {f"user and {field.name}": codes for field, codes in columns}
    for of, codes in islice(keys.items(), _MOST_KEYS):
        order = np.argsort(key := paired(log.user[rows], codes), kind="stable")
        again = np.diff(key[order]) == 0
        first, second = rows[order[:-1][again]], rows[order[1:][again]]
        gap, before, after = log.time[second] - log.time[first], positive[first], positive[second]
        seen, near = log.time[first] + dataset.codecs.lag < log.as_of[second], gap <= _VISIT
        linked = near & (before | after)
        agreement, foretold = _contrast(before, after, seen & near)
        is_shared = agreement > _WITHIN_VISIT and _contrast(before, after, ~near)[0] < agreement / 2
        if of == "user" and not is_shared:
            at_once = seen & (linked := gap <= _REQUEST)
            expected = (before & at_once).sum() * (after & at_once).sum() / max(at_once.sum(), 1)
            if expected >= _LEAST and (before & after & at_once).sum() < expected / 10:
                return Echo(of, None, _spans(log, first[linked], second[linked]))
        elif is_shared and (before & after & near).sum() >= _MATTERS * positive[rows].sum():
            return Echo(of, foretold, _spans(log, first[linked], second[linked]))
    return None


def _crosstab(before: np.ndarray, after: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Counts the chosen pairs of rows, by their first label and then by their second."""
    return np.bincount((2 * before + after)[chosen], minlength=4).reshape(2, 2)


def _contrast(before: np.ndarray, after: np.ndarray, chosen: np.ndarray) -> tuple[float, float]:
    """How much likelier a positive is after a positive, at the least; and the share that agree."""
    (neither, fresh), (ended, both) = _crosstab(before, after, chosen)
    if min(both + ended, neither + fresh) < _LEAST:
        return 0.0, 0.0
    contrast = both / (both + ended) - fresh / (fresh + neither)
    return contrast - 1 / np.sqrt(both + ended), (both + neither) / chosen.sum()


def _spans(log: Log, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The length of each chain of these pairs of rows."""
    starts = np.r_[True, first[1:] != second[:-1]]
    return np.bincount(starts.cumsum() - 1, log.time[second] - log.time[first])


def delays_of_click_lines(log: Log) -> np.ndarray | None:
    """If each positive is a second line after its impression, how long after it they came."""
    first, second = _repeats(log, log.label, True)
    counts = np.bincount(log.label[_latest_rows(log, True)], minlength=2)
    both = (log.label[first] == 1) & (log.label[second] == 1)
    gap = np.where(both, LATEST, log.time[second] - log.time[first])
    gaps = [np.sort(gap[(log.label[second] == k) & (gap < LATEST)]) for k in (0, 1)]
    if len(gaps[1]) < _LEAST:
        return None
    negatives, positives = (gaps[k].searchsorted(gaps[1], "right") / counts[k] for k in (0, 1))
    best = (positives - negatives).argmax()
    excess = positives[best] - negatives[best]
    # Where the lines come within minutes, many impressions' own lines may have been lost.
    is_prompt = gaps[1][best] <= _VISIT / 3 and excess >= 0.4 and negatives[best] < excess / 10
    if not is_prompt and (positives[best] < _LINES or excess < _MORE_THAN_NEGATIVES):
        return None
    return gaps[1][: best + 1]


def _among_other_users(log: Log, positive: np.ndarray, chosen: np.ndarray) -> float:
    """The mean rate of positives that the items of the `chosen` rows have with other users."""
    rows = _latest_rows(log)
    pair = np.unique(paired(log.user[rows], log.item[rows]), return_inverse=True)[1]

    def others(values: np.ndarray) -> np.ndarray:
        item = log.item[rows]
        return np.bincount(item, values)[item] - np.bincount(pair, values)[pair]

    rate = (others(positive[rows]) + 0.5) / (others(np.ones(len(rows))) + 1)
    return float(rate[rows.searchsorted(chosen)].mean())


def _latest_rows(log: Log, with_item: bool = False) -> np.ndarray:
    rows = log.rows_of(TRAIN)[-_ROWS:]
    return rows[(log.user[rows] != NOBODY) & ((log.item[rows] != NOBODY) | (not with_item))]


def _repeats(log: Log, labels: np.ndarray, with_item: bool) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and for each the next one of its user, or of its user and item."""
    rows = _latest_rows(log, with_item)
    rows = rows[labels[rows] != OPEN]
    key = paired(log.user[rows], log.item[rows] * with_item)
    order = np.lexsort((labels[rows] * with_item, log.time[rows], key))
    again = np.diff(key[order]) == 0
    return rows[order[:-1][again]], rows[order[1:][again]]
