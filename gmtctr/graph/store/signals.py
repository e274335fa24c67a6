"""A log row's signals, which are its label and its outcomes, and the time when they arrive."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from gmtctr.data.arrays import FieldArrays
from gmtctr.data.dataset import TRAIN, Dataset, Log
from gmtctr.data.encoders import blank_column
from gmtctr.data.times import LATEST
from gmtctr.graph.hashing import hash_rows
from gmtctr.io.chunks import Arrays, each_chunk, joined, running_sums, spans

OUTCOME_VALUES = 4  # of a categorical outcome, the most frequent values are counted


class Signals:
    """Standardises signals by their centre and their spread on the training rows."""

    def __init__(self, dataset: Dataset) -> None:
        self._fields, log = dataset.outcomes.fields, dataset.log
        count = sum(each_chunk(lambda part: np.count_nonzero(part == TRAIN), log.part))

        def training() -> Iterator[np.ndarray]:
            for span in spans(len(log)):
                if (train := log.part[span] == TRAIN).any():
                    yield self._raw(log.label, log.outcomes, span)[train]

        def mean(pieces: Iterator[np.ndarray]) -> np.ndarray:
            return deque(running_sums(pieces), 1)[0][-1] / count

        self.centre = centre = mean(training())
        self.spread = np.maximum(np.sqrt(mean((part - centre) ** 2 for part in training())), 0.05)
        empty = dataset.outcomes.encode({f.name: blank_column(f, 1) for f in self._fields}, 1)
        self.blank = self._standardised(np.zeros(1), empty, slice(None))[0]
        self.positive = self._standardised(np.ones(1), empty, slice(None))[0, 0]  # of the label

    def of(self, log: Log) -> Arrays:
        """Each row's "row_signal", and its "label_time" if the log has label times."""
        return joined(self._of_span(log, span) for span in spans(len(log)))

    def _of_span(self, log: Log, span: slice) -> Arrays:
        signals = self._standardised(log.label, log.outcomes, span)
        if log.label_time is None:
            return {"row_signal": signals}
        # A row that stays blank must look like one that is pending, whatever time it was given.
        arrives = (signals != self.blank).any(axis=1)
        label_time = np.where(arrives, np.maximum(log.label_time[span], log.time[span]), LATEST)
        return {"row_signal": signals, "label_time": label_time}

    def _standardised(self, label: np.ndarray, outcomes: FieldArrays, rows: slice) -> np.ndarray:
        return ((self._raw(label, outcomes, rows) - self.centre) / self.spread).astype(np.float32)

    def _raw(self, label: np.ndarray, outcomes: FieldArrays, rows: slice) -> np.ndarray:
        columns = [label[rows], *outcomes.numbers[rows].T]
        for codes, field in zip(outcomes.categories[rows].T, self._fields, strict=False):
            counted = range(1, min(field.size - 1, OUTCOME_VALUES + 1))
            columns += [codes == code for code in counted]
        return np.column_stack(columns).astype(np.float64)


def tie_breaks(signals: Arrays, context: FieldArrays, rows: np.ndarray | slice) -> Arrays:
    """Sort keys, in order, for those of these rows that share their time, user and item.

    With label times, a row's place must not tell its label. So the signals decide only between rows
    that look alike while pending and arrive together. Of others that look alike, those that have
    arrived always come after those that are pending.
    """
    words, categories = signals["row_signal"][rows].view(np.int32), context.categories[rows]
    if "label_time" not in signals:
        return {"content": hash_rows(np.column_stack([words, categories]))}
    content = hash_rows(np.column_stack([categories, context.numbers[rows].view(np.int32)]))
    return {"content": content} | arrival_ties(signals, rows)


def arrival_ties(signals: Arrays, rows: np.ndarray | slice) -> Arrays:
    """The `tie_breaks` that change when a label arrives."""
    words = signals["row_signal"][rows].view(np.int32)
    return {"earliness": -signals["label_time"][rows], "signal_hash": hash_rows(words)}


def waits(label_time: np.ndarray, time: np.ndarray) -> np.ndarray:
    """`History.wait`, for entries with these times."""
    return (label_time - time).astype(np.float32)
