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
_SHEET_DAYS, _SHEET_1970 = (30_000, 60_000), 25_569  # a spreadsheet's 1982 to 2064, and its 1970
_ERA = 10**8 * SECOND  # 1973; smaller times count from a start of the log's own
_DURATIONS = {"us": 1, "ms": 1000, "s": SECOND, "m": 60 * SECOND, "min": 60 * SECOND}
_DURATIONS |= {"h": 3600 * SECOND, "d": 86_400 * SECOND, "w": 604_800 * SECOND}
_CLOCKS: tuple[str, ...] = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_CLOCKS += (" %H:%M:%S%z", " %H:%M:%S %z", *(f",{clock}" for clock in _CLOCKS[1:]))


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
        regexp_replace(regexp_replace(v, '(:\d\d),', '\1.'), '(T\d\d)$', '\1:00'),
        '^(\d{4})\.(\d+)\.', '\1-\2-'), '([ T]\d\d:\d\d)(Z|[+-].*)$', '\1:00\2'),
        ' ([+-]\d\d:?\d\d)$', '\1') AS TIMESTAMPTZ))) END"""
_ISO_PATTERNS = [date + clock for date in ("%Y-%m-%d", "%Y/%m/%d") for clock in _CLOCKS[4:6]]


@dataclass(frozen=True)
class Clock:
    """How a log spells its times. It settles what a later, shorter file leaves open."""

    spelling: str
    typical: int  # one of the log's times

    @property
    def is_ticks(self) -> bool:
        """Whether the log counts from a start of its own, too recent for seconds since 1970."""
        return self.spelling in _UNITS and abs(self.typical) < _ERA

    @property
    def doubts(self) -> list[str]:
        """What the user should hear when this spelling was not asked for."""
        if self.spelling == "spreadsheet":
            return ["Read times as a spreadsheet's day numbers. If not, add data.time_format=s."]
        if self.is_ticks:
            return ["Read times as seconds from an unknown start; data.time_format sets the unit."]
        return []

    def fits(self, other: "Clock") -> bool:
        """Whether times on the `other` clock can be compared with these."""
        if self.is_ticks:
            return other.spelling in _UNITS
        return not other.is_ticks or abs(self.typical) < _ERA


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
    found = Clock(best, int(times[~empty].max(initial=0)))
    if clock and not empty.all() and not clock.fits(found):
        form = "plain numbers" if clock.is_ticks else "dates"
        table.refuse(~empty, column, f"but the log's times are {form}. Write them alike.")
    if best in _UNITS and time_format not in _UNITS:
        _refuse_mixed_units(table, column, np.where(empty, 0, times), _UNITS[best])
    return times, found


def _refuse_mixed_units(table: Table, column: str, times: np.ndarray, unit: float) -> None:
    """Seconds among milliseconds would pass for January 1970."""
    small = (times * 100.0 < times.max(initial=0)) & (times / unit >= _ERA / SECOND)
    if small.any() and times[small].max() * 100 < times[times > times[small].max()].min():
        table.refuse(small, column, "in another unit than the other times. Write them alike.")


def parse_time(sql: Connection, text: str, key: str, clock: Clock | None) -> int:
    """One time that the user typed as the setting `key`."""
    readings = _readings(sql, pa.array([text]), None, clock)
    found = {name: times[0].as_py() for name, times in readings.items() if not times.null_count}
    found = {name: t for name, t in found.items() if not clock or clock.fits(Clock(name, t))}
    if clock and clock.spelling in found:
        return found[clock.spelling]
    if len(set(found.values())) != 1:
        form = "a number, like the log's" if clock and clock.is_ticks else "2024-03-04T12:00"
        raise InputError(f"{key}: cannot read '{text}' as one time. Write it as {form}.")
    return next(iter(found.values()))


def _readings(
    sql: Connection, text: pa.Array, time_format: str | None, clock: Clock | None
) -> dict[str, pa.Array]:
    """The times under each spelling worth trying, null where it does not fit."""

    def by_pattern(patterns: list[str]) -> pa.Array:
        return compute(sql, "epoch_us(try_strptime(v, $patterns))", text, patterns=patterns)

    readings = {}
    if time_format and time_format not in (*_UNITS, "spreadsheet"):
        name = time_format.replace("_", " ") if "%" not in time_format else time_format
        if "%" not in name and name not in _SPELLINGS:
            raise InputError(
                f"data.time_format: no format '{time_format}'. Give s, ms, us, ns, spreadsheet, "
                "day_first, month_first, or a pattern such as '%d/%m/%Y %H:%M'."
            )
        try:
            readings[name] = by_pattern(_SPELLINGS.get(name, [time_format]))
        except duckdb.Error as error:
            raise InputError(f"data.time_format: {str(error).splitlines()[0]}") from None
        if clock is None or not readings[name].null_count:
            return readings
    if holds(pc.match_substring_regex(text, r"^(19|20)\d{8}(\d\d)?$")).all() and not (
        clock and clock.spelling in _UNITS
    ):  # to the hour or the minute; as epochs, these would be after 2029 or before 1977
        full = pc.utf8_rpad(text, 14, "0")
        dates = compute(sql, "epoch_us(try_strptime(v, '%Y%m%d%H%M%S'))", full)
        if time_format not in _UNITS and len(text) and not dates.null_count:
            return {"compact": dates}
    compact = pc.match_substring_regex(text, r"^(19|20)\d{6}(T?\d{6}Z?)?$")
    if time_format not in _UNITS and len(text) and holds(compact).all():
        dates = by_pattern(_SPELLINGS["compact"])
        if not dates.null_count and not (clock and clock.is_ticks):
            return {"compact": dates}
    unit, readings["epoch"] = _epoch(sql, text, time_format, clock)
    if not readings["epoch"].null_count:
        return {unit: readings["epoch"]}
    readings["iso"] = compute(sql, _ISO, text, patterns=_ISO_PATTERNS)
    if readings["iso"].null_count:
        for name in ("named month", "day first", "month first"):
            readings[name] = pc.coalesce(readings["iso"], by_pattern(_SPELLINGS[name]))
    return readings


def _epoch(
    sql: Connection, text: pa.Array, time_format: str | None, clock: Clock | None
) -> tuple[str, pa.Array]:
    number = "try_cast(replace(v, ',', '.') AS DOUBLE)"
    sizes = compute(sql, f"CASE WHEN isfinite({number}) THEN abs({number}) END", text)
    least, size = pc.min(sizes).as_py() or 1, pc.max(sizes).as_py() or 1
    guessing = not time_format and not (clock and clock.is_ticks)
    if size < 1e7 and (
        time_format == "spreadsheet"
        or (guessing and _SHEET_DAYS[0] < least <= size < _SHEET_DAYS[1])
    ):
        milliseconds = f"try_cast(({number} - {_SHEET_1970}) * 86400000 AS BIGINT)"
        return "spreadsheet", compute(sql, f"{milliseconds} * 1000", text)
    if clock and (clock.is_ticks or (time_format in _UNITS and clock.spelling == time_format)):
        unit = clock.spelling
    elif time_format in _UNITS:
        unit = str(time_format)
    else:  # the largest unit that keeps every time before the year 5000
        unit = next((name for name, us in _UNITS.items() if size * us < 1e17), "ns")
    exact = "try_cast(replace(v, ',', '.') AS DECIMAL(28, 6))"
    scaled = f"{exact} * {_UNITS[unit]:.3f}::DECIMAL(10, 3)"
    inside = f"CASE WHEN abs({scaled}) < 1e18 THEN round({scaled})::BIGINT END"
    return unit, compute(sql, inside, text)
