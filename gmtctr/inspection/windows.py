"""Proposes how long a label may take to arrive."""

import numpy as np

from gmtctr.data.times import parse_duration

_WINDOWS = ("1s", "10s", "1m", "5m", "15m", "1h", "6h", "1d", "3d", "7d", "14d", "30d")


def propose_window(delays: np.ndarray, time: np.ndarray, share: float) -> tuple[str, str]:
    """The shortest round window that holds this share of the delays, and words on what it holds."""
    for window in _allowed(time) or _WINDOWS[:1]:
        if (held := float((delays <= parse_duration(window)).mean())) >= share:
            break
    return window, f"{np.floor(held * 100):.0f}% came within {window}"


def holds_all(delays: np.ndarray, time: np.ndarray) -> str | None:
    """The shortest round window that holds nearly all the delays, if the log has room for it."""
    return next((w for w in _allowed(time) if parse_duration(w) >= np.quantile(delays, 0.95)), None)


def _allowed(time: np.ndarray) -> list[str]:
    """Up to a tenth of the log, since each part of the split loses a window's length of rows."""
    room = np.ptp(np.quantile(time, [0.01, 0.99])) / 10
    return [window for window in _WINDOWS if parse_duration(window) <= room]
