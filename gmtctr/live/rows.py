"""What a live graph knows of each log row."""

import numpy as np

from gmtctr.data.dataset import Dataset, Log
from gmtctr.data.times import LATEST
from gmtctr.graph.store.edges import Nodes
from gmtctr.graph.store.history import Context, History
from gmtctr.graph.store.signals import Signals, arrival_ties, tie_breaks
from gmtctr.io.chunks import Arrays, spans
from gmtctr.live.lists import NoRoomError
from gmtctr.live.room import with_room


class LiveRows:
    """`columns` are those of `History` that describe the log, and not one node's part of it.

    `user` and `item` are graph-wide numbers.
    """

    def __init__(self, dataset: Dataset, nodes: Nodes, stored: History, room: int) -> None:
        self._signals, self._first, log = Signals(dataset), nodes.first, dataset.log
        self.has_label_times, self._rows = log.label_time is not None, len(log)
        size = len(log) + room * (len(log) + 4096)
        names = ["categories", "numbers", "row_signal", *["label_time"] * self.has_label_times]
        self.columns: Arrays = {name: with_room(getattr(stored, name), size) for name in names}
        shown = log.time[log.is_edge]
        self.columns |= {"log_time": with_room(shown, size), "log_size": np.array([len(shown)])}
        self.user, self.item = np.zeros((2, size), np.int32)
        self.time = with_room(log.time, size)
        keys = tie_breaks(self.columns, log.context, slice(0))
        self._ties = {name: with_room(key, size) for name, key in keys.items()}
        for span in spans(len(log)):
            self._identify(span, log, span, self.columns)

    def write(self, rows: np.ndarray, events: Log) -> None:
        """Rows past the last one so far are new. The others keep their user, item and time."""
        if rows.max() >= len(self.time):
            raise NoRoomError
        every, signals = slice(None), self._signals.of(events)
        for name, values in (signals | Context.of(events.context, every)._asdict()).items():
            self.columns[name][rows] = values
        self.time[rows] = events.time
        self._identify(rows, events, every, signals)
        self._count(events.time[rows >= self._rows])
        self._rows = max(self._rows, rows.max() + 1)

    def added(self, stored: int) -> tuple[np.ndarray, np.ndarray]:
        """The time and the item of each row after the `stored` ones."""
        return self.time[stored : self._rows], self.item[stored : self._rows]

    def turn_positive(self, rows: np.ndarray, label_time: np.ndarray) -> None:
        self.columns["row_signal"][rows, 0] = self._signals.positive
        self.columns["label_time"][rows] = label_time
        for name, key in arrival_ties(self.columns, rows).items():
            self._ties[name][rows] = key

    def label_times(self, rows: np.ndarray) -> np.ndarray:
        """When the signals of these rows arrive: LATEST if never, or if the row is yet to come."""
        if rows.max(initial=0) >= len(self.time):
            raise NoRoomError
        times = self.columns["label_time"] if self.has_label_times else self.time
        return np.where(rows < self._rows, times[rows], LATEST)

    def ties(self, rows: np.ndarray) -> list[np.ndarray]:
        """The sort keys among rows with the same time, user and item."""
        return [*(key[rows] for key in self._ties.values()), rows]

    def _identify(self, rows: np.ndarray | slice, log: Log, at: slice, signals: Arrays) -> None:
        self.user[rows], self.item[rows] = log.user[at], log.item[at] + self._first[1]
        for name, key in tie_breaks(signals, log.context, at).items():
            self._ties[name][rows] = key

    def _count(self, new: np.ndarray) -> None:
        """Merge the times of new impressions into those of the whole log."""
        times, size = self.columns["log_time"], self.columns["log_size"]
        end = size[0] + len(new)
        start = np.searchsorted(times[: size[0]], new.min(initial=LATEST), side="right")
        times[size[0] : end], size[0] = new, end
        times[start:end].sort(kind="stable")
