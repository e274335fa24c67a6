"""What a user's latest impressions say of their taste. The rows of one page share this work."""

from typing import NamedTuple

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.graph.sampling.plan import Roots
from gmtctr.graph.store.history import (
    History,
    Seen,
    begin_seen,
    count_of,
    finish_seen,
    is_named,
    prefetch_start,
    prefetch_times,
    seen_at,
    signals_at,
    sum_of,
)

RATE_PRIOR = 5.0  # average impressions added to a click rate, so that one click does not swing it


class Visits(NamedTuple):
    """The runs of adjacent rows that have the same user, time and horizon."""

    bounds: np.ndarray  # visit `v` has the rows `bounds[v]:bounds[v + 1]`
    user: np.ndarray  # per visit, as are the rest
    time: np.ndarray
    horizon: np.ndarray

    @classmethod
    def of(cls, roots: Roots) -> "Visits":
        found = np.empty((4, len(roots.time) + 1), np.int64)
        count = _find_visits(roots, found)
        return cls(found[0, : count + 1], *found[1:, :count])


@kernel
def _find_visits(roots: Roots, out: np.ndarray) -> int:
    """`out` has a line for each array of `Visits`. Returns their number."""
    count = 0
    for row, time in enumerate(roots.time):
        user, horizon, last = roots.node[row, 0], roots.horizon[row], count - 1
        if not row or out[1, last] != user or out[2, last] != time or out[3, last] != horizon:
            out[0, count], out[1, count], out[2, count], out[3, count] = row, user, time, horizon
            count += 1
    out[0, count] = len(roots.time)
    return count


class RecentImpressions(NamedTuple):
    """The latest impressions of named items that each visit may see, the latest first."""

    size: np.ndarray  # per visit; the other arrays have the shape (visits, length)
    item: np.ndarray  # graph-wide numbers
    start: np.ndarray  # the entries `start:end` of the history are the item's visible ones
    end: np.ndarray
    rate: np.ndarray  # the item's click rate, as of the visit
    residual: np.ndarray  # the label, less the click rates of the item and of the user


def taste_of(history: History, visits: Visits, length: int) -> RecentImpressions:
    """Labels and click rates are standardised, as signal 0 is."""
    shape = (len(visits.user), length)
    taste = RecentImpressions(
        np.zeros(shape[0], int), *np.zeros((3, *shape), int), *np.zeros((2, *shape), np.float32)
    )
    _read_taste(history, visits, taste)
    return taste


@accessor
def click_rate(history: History, seen: Seen) -> float:
    return sum_of(history, seen, 0) / (count_of(seen) + RATE_PRIOR)


@kernel
def _read_taste(history: History, visits: Visits, taste: RecentImpressions) -> None:
    for v, horizon in enumerate(visits.horizon):
        seen = seen_at(history, visits.user[v], horizon)
        first, own_rate = max(seen.start, seen.end - taste.item.shape[1]), click_rate(history, seen)
        for at in range(first, seen.end):
            prefetch_start(history, history.other[at])
        for at in range(first, seen.end):
            prefetch_times(history, history.other[at])
        coming = seen
        for at in range(seen.end, first - 1, -1):  # each turn begins the next one's search
            begun = coming
            if at > first:
                coming = begin_seen(history, history.other[at - 1], horizon)
            if at < seen.end and is_named(history, history.other[at]):
                item, k = history.other[at], taste.size[v]
                shown = finish_seen(history, item, begun)
                rate = click_rate(history, shown)
                taste.start[v, k], taste.end[v, k] = shown.start, shown.end
                taste.item[v, k], taste.rate[v, k] = item, rate
                taste.residual[v, k] = signals_at(history, at, horizon)[0] - rate - own_rate
                taste.size[v] += 1
