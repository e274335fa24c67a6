"""Times in any common spelling, as UTC microseconds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.times import LATEST, SECOND
from gmtctr.errors import InputError
from gmtctr.io.chunks import each_chunk, in_chunks, joined, spans, taken
from gmtctr.io.table import Table, compute, holds, is_empty

Connection = duckdb.DuckDBPyConnection


_UNREAD = np.iinfo(np.int64).min  # stands for a value that a spelling does not fit
_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}  # in microseconds
_SHEET_DAYS, _SHEET_1970 = (30_000, 60_000), 25_569  # a spreadsheet's 1982 to 2064, and its 1970
_ERA = 10**8 * SECOND  # 1973; smaller times count from a start of the log's own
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


def read_times(
    table: Table,
    column: str,
    time_format: str | None = None,
    clock: Clock | None = None,
    missing: int | None = None,
) -> tuple[np.ndarray, Clock]:
    """A column's times. An empty value becomes `missing`, or is refused when that is None."""
    text = table.text(column)
    empty = is_empty(text)
    readings = _readings(table.connection, taken(text, ~empty), time_format, clock)
    best = min(readings, key=lambda spelling: _misfits(readings[spelling]))
    bad = empty.copy() if missing is None else np.zeros(len(text), bool)
    bad[~empty] = readings[best] == _UNREAD
    if bad.any():
        remedy = "Mend it, or give its pattern, as in data.time_format='%d/%m/%Y %H:%M'."
        table.refuse(bad, column, f"which cannot be read as a time. {remedy}")
    rival = readings.get("month first")
    fits_too = best == "day first" and rival is not None and not _misfits(rival)
    if fits_too and np.any(rival != readings[best]):
        if not clock or clock.spelling not in ("day first", "month first"):
            table.refuse(
                ~empty,
                column,
                "and no row shows whether the day or the month comes first. "
                "Add data.time_format=day_first or month_first, or write dates as 2024-03-04.",
            )
        best = clock.spelling
    found = Clock(best, int(readings[best].max(initial=0)))
    if clock and not empty.all() and not clock.fits(found):
        form = "plain numbers" if clock.is_ticks else "dates"
        table.refuse(~empty, column, f"but the log's times are {form}. Write them alike.")
    if best in _UNITS and time_format not in _UNITS:
        small = _in_another_unit(readings[best], _UNITS[best])
        if small.any():
            bad[~empty] = small
            table.refuse(bad, column, "in another unit than the other times. Write them alike.")
    return joined(_filled(readings[best], empty, missing or 0)), found


def _misfits(times: np.ndarray) -> int:
    return int(np.count_nonzero(times == _UNREAD))


def _filled(times: np.ndarray, empty: np.ndarray, missing: int) -> Iterator[np.ndarray]:
    used = 0
    for span in spans(len(empty)):
        part, given = np.full(span.stop - span.start, missing, np.int64), ~empty[span]
        part[given] = times[used : (used := used + given.sum())]
        yield part


def _in_another_unit(times: np.ndarray, unit: float) -> np.ndarray:
    """Seconds among milliseconds would pass for January 1970."""
    latest = times.max(initial=0)
    small = in_chunks(lambda t: (t * 100.0 < latest) & (t / unit >= _ERA / SECOND), times)
    most = times.max(where=small, initial=0)
    return small & (most * 100 < times.min(where=times > most, initial=LATEST))


def parse_time(sql: Connection, text: str, key: str, clock: Clock | None) -> int:
    """One time that the user typed as the setting `key`."""
    readings = _readings(sql, pa.array([text]), None, clock)
    found = {name: int(times[0]) for name, times in readings.items() if not _misfits(times)}
    found = {name: t for name, t in found.items() if not clock or clock.fits(Clock(name, t))}
    if clock and clock.spelling in found:
        return found[clock.spelling]
    if len(set(found.values())) != 1:
        form = "a number, like the log's" if clock and clock.is_ticks else "2024-03-04T12:00"
        raise InputError(f"{key}: cannot read '{text}' as one time. Write it as {form}.")
    return next(iter(found.values()))


def _evaluate(sql: Connection, expression: str, text: pa.Array, **parameters: Any) -> np.ndarray:
    def of(part: pa.Array) -> np.ndarray:
        return compute(sql, expression, part, **parameters).fill_null(_UNREAD).to_numpy()

    return in_chunks(of, text)


def _all_match(text: pa.Array, pattern: str) -> bool:
    return all(each_chunk(lambda part: holds(pc.match_substring_regex(part, pattern)).all(), text))


def _readings(
    sql: Connection, text: pa.Array, time_format: str | None, clock: Clock | None
) -> dict[str, np.ndarray]:
    """The times under each spelling worth trying."""

    def by_pattern(patterns: list[str]) -> np.ndarray:
        return _evaluate(sql, "epoch_us(try_strptime(v, $patterns))", text, patterns=patterns)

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
        except (duckdb.InvalidInputException, duckdb.BinderException) as error:
            raise InputError(f"data.time_format: {str(error).splitlines()[0]}") from None
        if clock is None or not _misfits(readings[name]):
            return readings
    if _all_match(text, r"^(19|20)\d{8}(\d\d)?$") and not (
        clock and clock.spelling in _UNITS
    ):  # to the hour or the minute; as epochs, these would be after 2029 or before 1977
        dates = _evaluate(sql, "epoch_us(try_strptime(rpad(v, 14, '0'), '%Y%m%d%H%M%S'))", text)
        if time_format not in _UNITS and len(text) and not _misfits(dates):
            return {"compact": dates}
    if time_format not in _UNITS and len(text) and _all_match(text, r"^(19|20)\d{6}(T?\d{6}Z?)?$"):
        dates = by_pattern(_SPELLINGS["compact"])
        if not _misfits(dates) and not (clock and clock.is_ticks):
            return {"compact": dates}
    unit, readings["epoch"] = _epoch(sql, text, time_format, clock)
    if not _misfits(readings["epoch"]):
        return {unit: readings["epoch"]}
    iso = readings["iso"] = _evaluate(sql, _ISO, text, patterns=_ISO_PATTERNS)
    if _misfits(iso):
        for name in ("named month", "day first", "month first"):
            other = by_pattern(_SPELLINGS[name])
            readings[name] = in_chunks(lambda a, b: np.where(a == _UNREAD, b, a), iso, other)
    return readings


def _epoch(
    sql: Connection, text: pa.Array, time_format: str | None, clock: Clock | None
) -> tuple[str, np.ndarray]:
    number = "try_cast(replace(v, ',', '.') AS DOUBLE)"
    magnitude = f"CASE WHEN isfinite({number}) THEN abs({number}) END"
    whole = _all_match(text, r"^\d{1,18}$")  # as most are, and then no slow decimals are needed

    def range_of(part: pa.Array) -> dict[str, float | None]:
        return pc.min_max(part.cast(pa.int64()) if whole else compute(sql, magnitude, part)).as_py()

    ranges = each_chunk(range_of, text)
    sizes = [size for extremes in ranges for size in extremes.values() if size is not None]
    least, size = min(sizes, default=0) or 1, max(sizes, default=0) or 1
    guessing = not time_format and not (clock and clock.is_ticks)
    if size < 1e7 and (
        time_format == "spreadsheet"
        or (guessing and _SHEET_DAYS[0] < least <= size < _SHEET_DAYS[1])
    ):
        milliseconds = f"try_cast(({number} - {_SHEET_1970}) * 86400000 AS BIGINT)"
        return "spreadsheet", _evaluate(sql, f"{milliseconds} * 1000", text)
    if clock and (clock.is_ticks or (time_format in _UNITS and clock.spelling == time_format)):
        unit = clock.spelling
    elif time_format in _UNITS:
        unit = str(time_format)
    else:  # the largest unit that keeps every time before the year 5000
        unit = next((name for name, us in _UNITS.items() if size * us < 1e17), "ns")
    if whole and unit != "ns" and size * _UNITS[unit] < 1e17:
        return unit, in_chunks(lambda v: v.cast(pa.int64()).to_numpy() * int(_UNITS[unit]), text)
    exact = "try_cast(replace(v, ',', '.') AS DECIMAL(28, 6))"
    scaled = f"{exact} * {_UNITS[unit]:.3f}::DECIMAL(10, 3)"
    inside = f"CASE WHEN abs({scaled}) < 1e18 THEN round({scaled})::BIGINT END"
    return unit, _evaluate(sql, inside, text)
