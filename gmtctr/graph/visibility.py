"""The visibility rule: a row sees only edges strictly earlier than its horizon.

Sampling, induced edges and counters all ask `is_visible`, in training and in scoring.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gmtctr.compiled import accessor
from gmtctr.data.times import LATEST

Mode = Literal["rolling", "frozen", "untimed"]


@dataclass(frozen=True)
class Visibility:
    mode: Mode
    cutoff: int  # when the training rows end
    delay: int = 0  # how long feedback takes to arrive, in microseconds
    until: int = LATEST  # hides edges from this time on

    def horizons(self, times: np.ndarray) -> np.ndarray:
        """For rows at these times, the moment from which edges are hidden."""
        limit = min(self.until, self.cutoff) if self.mode == "frozen" else self.until
        return np.minimum(times - self.delay, limit)


@accessor
def is_visible(time: int, horizon: int) -> bool:
    return time < horizon


@accessor
def visible_end(times: np.ndarray, start: int, end: int, horizon: int) -> int:
    """Where the visible ones end, among the ascending `times[start:end]`."""
    left = end - start
    if left > 0 and is_visible(times[np.uint64(end - 1)], horizon):  # as for every new request
        return end
    while left > 0:  # with no branch on a time, which the CPU could not foresee
        start += (left + 1) // 2 * is_visible(times[np.uint64(start + left // 2)], horizon)
        left //= 2
    return start
