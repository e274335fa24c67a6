"""Cuts the end of a log into consecutive test periods, each with validation rows just before it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, StrictInt

from gmtctr.data.codecs.times import TimeCodec
from gmtctr.data.dataset import UNSCORED, Dataset
from gmtctr.data.schema import DataSettings, SplitSettings
from gmtctr.data.times import EARLIEST, SECOND, Duration, parse_duration
from gmtctr.errors import InputError
from gmtctr.experiments.spans import time_text
from gmtctr.settings import Settings

_MOST_FOLDS = 50
_LEAST = 10  # clicks, and as many other rows, in each part of a fold
_DEFAULT_SHARE = 0.5  # of the log, which the test periods do not exceed unless they are told to


class BacktestSettings(Settings):
    folds: Annotated[StrictInt, Field(ge=2, le=_MOST_FOLDS)] = 4
    period: Duration | None = None  # the length of each; by default they have equally many rows
    baseline: str | None = None  # These two are as in a report.
    metric: str | None = None


@dataclass(frozen=True)
class Period:
    """Times, in microseconds. Each is the first that belongs to what it starts."""

    valid: int
    start: int
    end: int


def whole_log(data: DataSettings) -> DataSettings:
    """The settings with no row held out. A split that a backtest cannot follow is refused."""
    split = data.split
    if not data.time:
        raise InputError("A backtest cuts the log by time, so it needs data.time=COLUMN.")
    if split.random:
        raise InputError("A backtest cuts the log by time. Add data.split.random=false.")
    given = [key for key in ("dates", "end", "column", "valid", "test") if getattr(split, key)]
    if given:
        also = ", and let data.path name all the files" if split.valid else ""
        raise InputError(
            f"data.split.{given[0]} fixes one test part, and a backtest cuts its own. Leave it "
            f"out or add {' '.join(f'data.split.{key}=null' for key in given)}{also}."
        )
    return data.model_copy(update={"split": SplitSettings(hold_out=False)})


def cut_periods(dataset: Dataset, split: SplitSettings, settings: BacktestSettings) -> list[Period]:
    """`dataset` holds the `whole_log`. The last period ends with the last row that is judged."""
    log, data = dataset.log, dataset.settings
    judged = log.part != UNSCORED
    times = np.sort(log.as_of[judged])
    clicks = np.sort(log.as_of[judged & (log.label == 1)])
    # A validation row counts only if its window has closed when the test starts.
    windows = [data.window, *(target.window for target in data.further_targets)]
    window = max(parse_duration(text or "0") for text in windows)

    _, valid_share, test_share = split.fractions
    end, left = (int(times[-1]) // SECOND + 1) * SECOND, range(settings.folds, 0, -1)
    if settings.period is None:
        shrink = min(_DEFAULT_SHARE / settings.folds / test_share, 1)
        rows = len(times) * (shrink if split == SplitSettings() else 1)
        starts = [_back(times, end, round(k * test_share * rows)) for k in left]
        valids = [_back(times, start - window, round(valid_share * rows)) for start in starts]
    else:
        length = parse_duration(settings.period)
        starts = [max(end - k * length, EARLIEST) for k in left]
        before = window + round(length * valid_share / test_share)
        valids = [max(start - before, EARLIEST) for start in starts]
    periods = list(map(Period, valids, starts, [*starts[1:], end]))
    for number, period in enumerate(periods, start=1):
        _check_counts(number, period, times, clicks, window, settings)
    return periods


def _back(times: np.ndarray, moment: int, rows: int) -> int:
    """The time of the row that lies so many `rows` before `moment`."""
    return int(times[max(int(times.searchsorted(moment)) - max(rows, 1), 0)])


def _check_counts(
    number: int,
    period: Period,
    times: np.ndarray,
    clicks: np.ndarray,
    window: int,
    settings: BacktestSettings,
) -> None:
    parts = {
        "training": (EARLIEST, period.valid - window),
        "test": (period.start, period.end),
        "validation": (period.valid, period.start - window),
    }
    for name, ends in parts.items():
        rows, clicked = (
            int(np.ptp(np.searchsorted(sorted_times, ends))) for sorted_times in (times, clicks)
        )
        if min(clicked, rows - clicked) >= _LEAST:
            continue
        change = "a shorter" if name == "training" else "a longer"
        remedy = f"{change} period="
        if settings.period is None:
            change = "smaller" if name == "training" else "larger"
            remedy = f"{change} validation and test shares in data.split.fractions"
        raise InputError(
            f"With folds={settings.folds}, fold {number} has {rows:,} {name} rows, of which "
            f"{clicked:,} are clicks. It needs {_LEAST} clicks and {_LEAST} other rows. Give a "
            f"longer log, fewer folds or {remedy}. Rows that share a time stay together."
        )


def splits_of(periods: list[Period], clock: TimeCodec) -> list[SplitSettings]:
    """Each fold's split, as a user would type it."""
    return [
        SplitSettings(
            dates=(time_text(period.valid, clock), time_text(period.start, clock)),
            end=time_text(period.end, clock),
        )
        for period in periods
    ]
