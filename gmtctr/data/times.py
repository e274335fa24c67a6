"""Times in any common spelling, as UTC microseconds."""

import re
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.table import Table, compute, holds
from gmtctr.errors import InputError

Connection = duckdb.DuckDBPyConnection

SECOND = 1_000_000
EARLIEST, LATEST = -(2**62), 2**62  # before and after every time, with room for a delay

_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}  # in microseconds
_DURATIONS = {"us": 1, "ms": 1000, "s": SECOND, "m": 60 * SECOND, "min": 60 * SECOND}
_DURATIONS |= {"h": 3600 * SECOND, "d": 86_400 * SECOND, "w": 604_800 * SECOND}
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%z")


def _patterns(*dates: str) -> list[str]:
    # Two-digit years come first: %Y would read 24 as the year 24.
    dated = [date.replace("Y", year) for year in ("%y", "%Y") for date in dates]
    return [date + clock for date in dated for clock in _CLOCKS]


_SPELLINGS = {
    "compact": ["%Y%m%d", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ"],
    "named month": [
        *_patterns("%d %b Y", "%d-%b-Y", "%d %B Y", "%b %d, Y", "%B %d, Y", "%b %d Y", "%B %d Y"),
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a, %d %b %Y %H:%M:%S %z",
    ],
    "day first": _patterns("%d/%m/Y", "%d.%m.Y", "%d-%m-Y"),
    "month first": _patterns("%m/%d/Y", "%m-%d-Y"),
}
_ISO = r"""CASE WHEN regexp_matches(v, '^\d{4}[-/.]\d') THEN epoch_us(coalesce(
    try_strptime(v, $patterns), try_cast(regexp_replace(regexp_replace(regexp_replace(
        v, '^(\d{4})\.(\d+)\.', '\1-\2-'), '([ T]\d\d:\d\d)(Z|[+-].*)$', '\1:00\2'),
        ' ([+-]\d\d:?\d\d)$', '\1') AS TIMESTAMPTZ))) END"""
_ISO_PATTERNS = [date + clock for date in ("%Y-%m-%d", "%Y/%m/%d") for clock in _CLOCKS[4:6]]


@dataclass(frozen=True)
class Clock:
    """How a log spells its times. It settles what a later, shorter file leaves open."""

    spelling: str
    typical: int  # one of the log's times


def parse_duration(text: str) -> int:
    """`90s`, `5m`, `1h` or `2d`, in microseconds. Raises ValueError."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", text.lower())
    if match and (match[2] in _DURATIONS or float(match[1]) == 0):
        return min(round(float(match[1]) * _DURATIONS.get(match[2], 0)), LATEST // 2)
    raise ValueError(f"'{text}' is not a duration. Give a unit, as in 30s, 5m, 1h or 2d.")


def read_times(
    table: Table,
    column: str,
    time_format: str | None = None,
    clock: Clock | None = None,
    missing: int | None = None,
) -> tuple[np.ndarray, Clock]:
    """A column's times. An empty value becomes `missing`, or is refused when that is None."""
    text = table.text(column)
    empty = holds(pc.equal(text, ""))
    readings = _readings(table.connection, text.filter(~empty), time_format, clock)
    best = min(readings, key=lambda spelling: readings[spelling].null_count)
    bad = empty.copy() if missing is None else np.zeros(len(text), bool)
    bad[~empty] = holds(readings[best].is_null())
    if bad.any():
        remedy = "Mend it, or give its pattern, as in data.time_format='%d/%m/%Y %H:%M'."
        table.refuse(bad, column, f"which cannot be read as a time. {remedy}")
    rival = readings.get("month first")
    if best == "day first" and rival and not rival.null_count and not rival.equals(readings[best]):
        if not clock or clock.spelling not in ("day first", "month first"):
            table.refuse(
                ~empty,
                column,
                "and no row shows whether the day or the month comes first. "
                "Add data.time_format=day_first or month_first, or write dates as 2024-03-04.",
            )
        best = clock.spelling
    times = np.full(len(text), missing or 0, np.int64)
    times[~empty] = readings[best].to_numpy()
    return times, Clock(best, int(times[~empty].max(initial=0)))


def parse_time(sql: Connection, text: str, key: str, clock: Clock | None) -> int:
    """One time that the user typed as the setting `key`."""
    readings = _readings(sql, pa.array([text]), None, clock)
    found = {name: times[0].as_py() for name, times in readings.items() if not times.null_count}
    if clock and clock.spelling in found:
        return found[clock.spelling]
    if len(set(found.values())) != 1:
        raise InputError(f"{key}: cannot read '{text}' as one time. Write it as 2024-03-04T12:00.")
    return next(iter(found.values()))


def _readings(
    sql: Connection, text: pa.Array, time_format: str | None, clock: Clock | None
) -> dict[str, pa.Array]:
    """The times under each spelling worth trying, null where it does not fit."""

    def by_pattern(patterns: list[str]) -> pa.Array:
        return compute(sql, "epoch_us(try_strptime(v, $patterns))", text, patterns=patterns)

    readings = {}
    if time_format and time_format not in _UNITS:
        name = time_format.replace("_", " ") if "%" not in time_format else time_format
        try:
            readings[name] = by_pattern(_SPELLINGS.get(name, [time_format]))
        except duckdb.Error as error:
            raise InputError(f"data.time_format: {str(error).splitlines()[0]}") from None
        if clock is None or not readings[name].null_count:
            return readings
    compact = pc.match_substring_regex(text, r"^(19|20)\d{6}(T?\d{6}Z?)?$")
    if time_format not in _UNITS and len(text) and holds(compact).all():
        dates = by_pattern(_SPELLINGS["compact"])
        if not dates.null_count and not (clock and _is_ticks(clock)):
            return {"compact": dates}
    unit, readings["epoch"] = _epoch(sql, text, time_format, clock)
    if not readings["epoch"].null_count:
        return {unit: readings["epoch"]}
    readings["iso"] = compute(sql, _ISO, text, patterns=_ISO_PATTERNS)
    if readings["iso"].null_count:
        for name in ("named month", "day first", "month first"):
            readings[name] = pc.coalesce(readings["iso"], by_pattern(_SPELLINGS[name]))
    return readings


def _is_ticks(clock: Clock) -> bool:
    """Whether a log counts from a start of its own, too recent for seconds since 1970."""
    return clock.spelling in _UNITS and abs(clock.typical) < 1e8 * SECOND


def _epoch(
    sql: Connection, text: pa.Array, time_format: str | None, clock: Clock | None
) -> tuple[str, pa.Array]:
    size = pc.max(compute(sql, "abs(try_cast(replace(v, ',', '.') AS DOUBLE))", text)).as_py() or 1
    if clock and (_is_ticks(clock) or (time_format in _UNITS and clock.spelling == time_format)):
        unit = clock.spelling
    elif time_format in _UNITS:
        unit = str(time_format)
    else:  # the largest unit that keeps every time before the year 5000
        unit = next((name for name, us in _UNITS.items() if size * us < 1e17), "ns")
    exact = "try_cast(replace(v, ',', '.') AS DECIMAL(28, 6))"
    scaled = f"{exact} * {_UNITS[unit]:.3f}::DECIMAL(10, 3)"
    inside = f"CASE WHEN abs({scaled}) < 1e18 THEN round({scaled})::BIGINT END"
    return unit, compute(sql, inside, text)
