"""A log's times as people read them."""

from decimal import Decimal

import numpy as np

from gmtctr.data.codecs.time_spellings import UNITS
from gmtctr.data.codecs.times import TimeCodec
from gmtctr.data.dataset import Dataset


def time_text(time: int, clock: TimeCodec) -> str:
    """Text that `parse_time` reads back as exactly this time."""
    if clock.is_ticks:
        return f"{Decimal(int(time)).scaleb(-UNITS[clock.spelling]).normalize():f}"
    return str(np.datetime64(int(time), "us")).removesuffix(".000000") + "Z" * bool(clock.zone)


def readable(time: int, clock: TimeCodec) -> str:
    """A date in UTC, to the second; or the log's own number, if it has no dates."""
    text = time_text(time, clock)
    return text if clock.is_ticks else text.rstrip("Z").partition(".")[0].replace("T", " ")


def moment(dataset: Dataset, time: int) -> str | None:
    """A time of the log as a date in UTC, or None if the log's times are not dates."""
    if not dataset.settings.timed or not dataset.clock or dataset.clock.is_ticks:
        return None
    return readable(time, dataset.clock)


def span_of(dataset: Dataset, part: int) -> str | None:
    """The first and the last time of a part's rows, or None if it has no rows or no times."""
    log, clock = dataset.log, dataset.clock
    if not (dataset.settings.timed and clock and (inside := log.part == part).any()):
        return None
    ends = log.time[[inside.argmax(), len(log) - 1 - inside[::-1].argmax()]]
    return " to ".join(readable(time, clock) for time in ends) + " UTC" * (not clock.is_ticks)
