"""What a live graph knows of each log row."""

import numpy as np

from gmtctr.data.dataset import Dataset, Log
from gmtctr.graph.hashing import hash_rows
from gmtctr.graph.store.build_history import raw_signals, signal_scale
from gmtctr.graph.store.edges import Nodes
from gmtctr.graph.store.history import Context, History
from gmtctr.io.chunks import Arrays, spans
from gmtctr.live.lists import NoRoomError, with_room


class LiveRows:
    """`columns` are those of `History` by row. `user` and `item` are graph-wide numbers."""

    def __init__(self, dataset: Dataset, nodes: Nodes, stored: History, room: int) -> None:
        self._dataset, self._first, log = dataset, nodes.first, dataset.log
        self._centre, self._spread = signal_scale(dataset)
        size = len(log) + room * (len(log) + 4096)
        names = ("categories", "numbers", "row_signal")
        self.columns: Arrays = {name: with_room(getattr(stored, name), size) for name in names}
        self.user, self.item = np.zeros((2, size), np.int32)
        self.content = np.zeros(size, np.int64)  # a hash, which breaks ties
        for span in spans(len(log)):
            self._identify(span, log, span)

    def write(self, rows: np.ndarray, events: Log) -> None:
        if rows.max() >= len(self.content):
            raise NoRoomError
        every = slice(None)
        signals = (raw_signals(self._dataset, events, every) - self._centre) / self._spread
        context = Context.of(events.context, every)._asdict()
        for name, values in {"row_signal": signals, **context}.items():
            self.columns[name][rows] = values
        self._identify(rows, events, every)

    def _identify(self, rows: np.ndarray | slice, log: Log, at: slice) -> None:
        self.user[rows], self.item[rows] = log.user[at], log.item[at] + self._first[1]
        signals = self.columns["row_signal"][rows].view(np.int32)
        self.content[rows] = hash_rows(np.column_stack([signals, log.context.categories[at]]))
