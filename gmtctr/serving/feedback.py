"""Live calibration and log loss: joins a sample of scores to the events that come after them."""

import math
import time
from collections.abc import Sequence
from threading import Lock

import numpy as np

from gmtctr.data.labels.events import plain_kinds
from gmtctr.data.labels.targets import TargetSettings
from gmtctr.data.rows import Rows
from gmtctr.data.times import parse_duration
from gmtctr.serving.monitor import Monitor

WAIT_SECONDS = 3600  # for an impression after its score, and for a label after the run's window
_SLOTS = 1 << 18  # of 33 bytes
_SCORED, _NEGATIVE, _POSITIVE = range(3)
_EDGE = 1e-7  # keeps the loss of a certain score finite


class Feedback:
    """A hash table of fixed size, with the latest score of some pairs of a user and an item.

    An entry is never pushed out before its time: a score that finds its slot taken is left out
    instead. Otherwise slow labels would be lost more often than quick ones, and bias the sample.
    """

    def __init__(self, target: TargetSettings, monitor: Monitor, slots: int = _SLOTS) -> None:
        self._monitor, self._lock = monitor, Lock()
        self._kinds = plain_kinds(target.positive)
        self._window = parse_duration(target.window) if target.window else None
        self._wait = WAIT_SECONDS + (self._window or 0) / 1e6
        self._pair, self._event = np.zeros(slots, np.int64), np.zeros(slots, np.int64)
        self._score, self._until = np.zeros(slots), np.zeros(slots)
        self._state = np.zeros(slots, np.int8)

    def note_scores(
        self, users: Sequence[object], items: Sequence[object], scores: np.ndarray
    ) -> None:
        """Call it after the scores were made, so that they have seen no event that follows."""
        pair = np.array([hash(key) for key in zip(map(str, users), map(str, items), strict=True)])
        slot, now = pair.astype(np.int64) % len(self._pair), time.monotonic()
        with self._lock:
            again = (self._pair[slot] == pair) & (self._state[slot] == _SCORED)
            kept = (again | self._is_free(slot, now)) & (scores >= 0)  # which NaN is not
            slot = slot[kept]
            self._pair[slot], self._score[slot] = pair[kept], scores[kept]
            self._state[slot], self._until[slot] = _SCORED, now + self._wait

    def note_events(self, events: Rows, seen: int) -> None:
        """Scores may have seen the changes up to the number `seen`, and none after it."""
        if events.kind:
            return
        ends = zip(events["user"].to_pylist(), events["item"].to_pylist(), strict=True)
        pair, now = np.array([hash(key) for key in ends], np.int64), time.monotonic()
        slot = pair % len(self._pair)
        with self._lock:
            waiting = (self._pair[slot] == pair) & (now < self._until[slot])
            for row in np.flatnonzero(waiting).tolist():
                self._join(slot[row], events, row, events["first"][row] > seen, now)

    def _is_free(self, slot: np.ndarray, now: float) -> np.ndarray:
        """Slots rest for various times, or all that filled together would empty together."""
        until = self._until[slot]
        return (until == 0) | (until + self._wait * slot / len(self._pair) <= now)

    def _join(self, slot: int, events: Rows, row: int, is_new: bool, now: float) -> None:
        state, score = self._state[slot], min(max(float(self._score[slot]), _EDGE), 1 - _EDGE)
        # A line of a raw log finds its impression by time, and a row by the event that it is of.
        mark = events["time" if self._kinds else "origin"][row]
        if kind := events["event"][row].as_py():
            after = mark - self._event[slot]
            in_window = after >= 0 and (self._window is None or after <= self._window)
            if state == _NEGATIVE and kind in self._kinds and in_window:
                self._turn_positive(slot, score)
            return
        if state == _SCORED and is_new:
            self._state[slot], self._until[slot] = _NEGATIVE, now + self._wait
            self._event[slot] = mark
            self._monitor.impressions.inc()
            self._monitor.expected.inc(score)
            self._monitor.loss.inc(-math.log1p(-score))
        is_open = self._state[slot] == _NEGATIVE and self._event[slot] == mark
        if is_open and events["label.0"][row] == 1:
            self._turn_positive(slot, score)

    def _turn_positive(self, slot: int, score: float) -> None:
        self._state[slot] = _POSITIVE
        self._monitor.positives.inc()
        self._monitor.loss.inc(-math.log(score))
        self._monitor.undone.inc(-math.log1p(-score))  # A counter cannot go down.
