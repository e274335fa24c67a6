"""Labels impressions as the lines of a log of events come in, in any order."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from gmtctr.data.dataset import Dataset, Log, Relation
from gmtctr.data.labels.events import PositiveEvents
from gmtctr.data.labels.targets import window_end
from gmtctr.data.lookup import paired
from gmtctr.data.times import EARLIEST, LATEST, parse_duration
from gmtctr.io.chunks import Arrays


class LiveAttribution:
    """The time of a call grows with its lines and with the stored rows in their windows."""

    def __init__(self, stored: Dataset) -> None:
        self._log, self._target = stored.log, stored.settings.all_targets[0]
        self._stored = PositiveEvents.among(stored.relations, self._target)
        self._events = defaultdict[int, list[int]](list)  # by pair: the times of added positives
        self._shown = defaultdict[int, dict[int, int]](dict)  # by pair: the time of each added row

    def label(self, impressions: Log, rows: np.ndarray) -> Log:
        """These new impressions, which become `rows` of the log, with the labels known so far."""
        user, item, time = impressions.user, impressions.item, impressions.time
        for pair, row, at in zip(*_lists(paired(user, item), rows, time), strict=True):
            self._shown[pair][row] = at
        arrives = self._arrivals(user, item, time)
        label_time = np.minimum(arrives, window_end(self._target, time))
        return replace(impressions, label=(arrives < LATEST).view(np.int8), label_time=label_time)

    def follow(self, events: list[Relation]) -> Arrays:
        """Take in new events. Returns each "row" that they bear on, with its "label_time"."""
        new = PositiveEvents.among(events, self._target)
        for pair, time in zip(*_lists(new.pair, new.time), strict=True):
            self._events[pair].append(time)
        row, pair, time = self._impressions_before(new)
        user, item = np.divmod(pair, 2**32)
        reached = new.arrivals(user, item, time) < LATEST
        arrives = self._arrivals(user[reached], item[reached], time[reached])
        return {"row": row[reached], "label_time": arrives}

    def _arrivals(self, user: np.ndarray, item: np.ndarray, time: np.ndarray) -> np.ndarray:
        pairs = np.unique(paired(user, item)).tolist()
        added = [(pair, at) for pair in pairs for at in sorted(self._events.get(pair, ()))]
        live = PositiveEvents(self._target, *np.array(added, np.int64).reshape(-1, 2).T)
        return np.minimum(self._stored.arrivals(user, item, time), live.arrivals(user, item, time))

    def _impressions_before(self, events: PositiveEvents) -> np.ndarray:
        """The rows, pairs and times of impressions that these events may bear on."""
        if not len(events.time):
            return np.zeros((3, 0), np.int64)
        log, pairs, window = self._log, np.unique(events.pair), self._target.window
        since = events.time.min() - parse_duration(window) if window else EARLIEST
        span = slice(*np.searchsorted(log.time, [since, events.time.max() + 1]))
        row = span.start + np.flatnonzero(np.isin(log.user[span], pairs >> 32) & log.is_edge[span])
        stored = np.c_[row, paired(log.user[row], log.item[row]), log.time[row]]
        added = [
            (row, pair, time)
            for pair in pairs.tolist()
            for row, time in self._shown.get(pair, {}).items()
        ]
        return np.unique(np.r_[stored, np.array(added, np.int64).reshape(-1, 3)], axis=0).T


def _lists(*arrays: np.ndarray) -> list[list[int]]:
    return [array.tolist() for array in arrays]
