"""Labels impressions as the lines of a log of events come in, in any order."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from gmtctr.data.dataset import Dataset, Log, Relation
from gmtctr.data.labels.events import PositiveEvents, Shown, pair_keys
from gmtctr.data.labels.targets import window_end
from gmtctr.data.lookup import paired
from gmtctr.data.times import EARLIEST, LATEST, parse_duration
from gmtctr.io.chunks import Arrays


class LiveAttribution:
    """The time of a call grows with its lines and with the stored rows in their windows."""

    def __init__(self, stored: Dataset) -> None:
        self._log, self._target = stored.log, stored.settings.all_targets[0]
        self._stored = PositiveEvents.among(stored.relations, self._target)
        self._events = defaultdict[int, list[int]](list)  # by key: the times of added positives
        # By pair: the time and the request of each added row.
        self._shown = defaultdict[int, dict[int, tuple[int, int]]](dict)

    def label(self, impressions: Log, rows: np.ndarray) -> Log:
        """Gives new impressions, which become these `rows` of the log, the labels known so far."""
        user, item, time, request = shown = Shown.of(impressions)
        lists = _lists(paired(user, item), rows, time, 0 * time if request is None else request)
        for pair, row, at, own in zip(*lists, strict=True):
            self._shown[pair][row] = at, own
        arrives = self._arrivals(shown)
        label_time = np.minimum(arrives, window_end(self._target, time))
        return replace(impressions, label=(arrives < LATEST).view(np.int8), label_time=label_time)

    def follow(self, events: list[Relation]) -> Arrays:
        """Take in new events. Returns each "row" that they bear on, with its "label_time"."""
        new = PositiveEvents.among(events, self._target)
        for key, time in zip(*_lists(new.pair, new.time), strict=True):
            self._events[key].append(time)
        by_pair = PositiveEvents.among(
            (replace(relation, request=None) for relation in events), self._target
        )
        row, pair, time, request = self._impressions_before(by_pair)
        shown = Shown(pair >> 32, pair % 2**32, time, request if request.any() else None)
        reached = new.arrivals(shown) < LATEST
        return {"row": row[reached], "label_time": self._arrivals(shown)[reached]}

    def _arrivals(self, shown: Shown) -> np.ndarray:
        keys = np.unique(
            [pair_keys(*shown[:2], request) for request in (None, shown.request)]
        ).tolist()
        added = [(key, at) for key in keys for at in sorted(self._events.get(key, ()))]
        live = PositiveEvents(self._target, *np.array(added, np.int64).reshape(-1, 2).T)
        return np.minimum(self._stored.arrivals(shown), live.arrivals(shown))

    def _impressions_before(self, events: PositiveEvents) -> np.ndarray:
        """The rows, pairs, times and requests of impressions that these events may bear on."""
        if not len(events.time):
            return np.zeros((4, 0), np.int64)
        log, pairs, window = self._log, np.unique(events.pair), self._target.window
        since = events.time.min() - parse_duration(window) if window else EARLIEST
        span = slice(*np.searchsorted(log.time, [since, events.time.max() + 1]))
        row = span.start + np.flatnonzero(np.isin(log.user[span], pairs >> 32) & log.is_edge[span])
        request = 0 * row if log.request is None else log.request[row]
        stored = np.c_[row, paired(log.user[row], log.item[row]), log.time[row], request]
        added = [
            (row, pair, *impression)
            for pair in pairs.tolist()
            for row, impression in self._shown.get(pair, {}).items()
        ]
        return np.unique(np.r_[stored, np.array(added, np.int64).reshape(-1, 4)], axis=0).T


def _lists(*arrays: np.ndarray) -> list[list[int]]:
    return [array.tolist() for array in arrays]
