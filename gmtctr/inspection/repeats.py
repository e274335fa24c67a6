"""Whether a row's label is given away by that of an earlier row with the same user and item.

When one late purchase labels every view before it, a positive view hardly ever follows a negative
one. A strong taste also makes a pair's labels agree, but it leaves more to chance.
"""

from dataclasses import dataclass

import numpy as np

from gmtctr.data.dataset import NOBODY, OPEN, TRAIN, Log
from gmtctr.data.times import LATEST, parse_duration

_ROWS = 1_000_000  # the latest training rows; a sample would part the rows of a pair
_GAPS = ("1m", "10m", "1h", "1d", None)  # the longest times between the two rows that are tried
_LEAST = 30  # repeats of each label
_FORETOLD = 0.85  # the share of positive repeats that follow a positive, less two standard errors
_MATTERS = 0.02  # the share of all positives that those must be


@dataclass(frozen=True)
class Echo:
    gap: str | None  # it holds for rows that are at most this far apart
    after_positive: float  # the share of positives among the rows that follow one
    after_negative: float


def find_echo(log: Log, target: int) -> Echo | None:
    """The echo over the longest gap that has one."""
    rows, labels = log.rows_of(TRAIN)[-_ROWS:], log.labels_of(target)
    rows = rows[(log.user[rows] != NOBODY) & (log.item[rows] != NOBODY) & (labels[rows] != OPEN)]
    rows = rows[np.lexsort((log.item[rows], log.user[rows]))]  # stable, so still in order of time
    first, second = rows[:-1], rows[1:]
    repeats = (log.user[first] == log.user[second]) & (log.item[first] == log.item[second])
    repeats &= log.time[first] < log.as_of[second]
    first, second = first[repeats], second[repeats]
    for gap in reversed(_GAPS):
        near = log.time[second] - log.time[first] <= (parse_duration(gap) if gap else LATEST)
        counts = np.bincount(2 * labels[first[near]] + labels[second[near]], minlength=4)
        (neither, fresh), (ended, both) = counts.reshape(2, 2)
        if both < max(_LEAST, _MATTERS * labels[rows].sum()) or neither < _LEAST:
            continue
        foretold = both / (both + fresh)
        error = np.sqrt((foretold * (1 - foretold) + 0.01) / (both + fresh))
        echo = Echo(gap, both / (both + ended), fresh / (fresh + neither))
        if foretold - 2 * error >= _FORETOLD and echo.after_positive - echo.after_negative >= 0.4:
            return echo
    return None
