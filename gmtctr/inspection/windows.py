"""Proposes how long a label may take to arrive."""

import numpy as np

from gmtctr.data.times import parse_duration

_WINDOWS = ("1s", "10s", "1m", "5m", "15m", "1h", "6h", "1d", "3d", "7d", "14d", "30d")


def propose_window(delays: np.ndarray, time: np.ndarray, share: float) -> tuple[str, str]:
    """The shortest round window that holds this share of the delays, and words on what it holds.

    Each part of the split loses a window's length of rows, so it is at most a tenth of the log's.
    """
    room = np.ptp(np.quantile(time, [0.01, 0.99])) / 10
    allowed = [window for window in _WINDOWS if parse_duration(window) <= room] or [_WINDOWS[0]]
    for window in allowed:
        if (held := float((delays <= parse_duration(window)).mean())) >= share:
            break
    return window, f"{np.floor(held * 100):.0f}% came within {window}"
