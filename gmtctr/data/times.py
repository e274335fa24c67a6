"""Times and durations, which are whole microseconds everywhere."""

import re
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

SECOND = 1_000_000
DAY = 86_400 * SECOND
EARLIEST, LATEST = -(2**62), 2**62  # before and after every time, with room for a delay
_DURATIONS = {"us": 1, "ms": 1000, "s": SECOND, "m": 60 * SECOND, "min": 60 * SECOND}
_DURATIONS |= {"h": 3600 * SECOND, "d": DAY, "w": 7 * DAY}


def parse_duration(text: str) -> int:
    """`90s`, `5m`, `1h` or `2d`, in microseconds. Raises ValueError."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", text.lower())
    if match and (match[2] in _DURATIONS or float(match[1]) == 0):
        return round(min(float(match[1]) * _DURATIONS.get(match[2], 0), LATEST // 2))
    raise ValueError(f"'{text}' is not a duration. Give a unit, as in 30s, 5m, 1h or 2d.")


def _checked(duration: str) -> str:
    parse_duration(duration)
    return duration


def _checked_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"no zone '{name}'. Give a name such as Europe/Paris or UTC.") from None


Duration = Annotated[str, AfterValidator(_checked)]
Zone = Annotated[str, AfterValidator(_checked_zone)]
