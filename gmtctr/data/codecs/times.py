"""Times, as UTC microseconds."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection

from gmtctr.data.codecs.time_checks import ROUNDED, refuse_rounded, refuse_stamps, refuse_unclear
from gmtctr.data.codecs.time_spellings import (
    COMPACT,
    COMPACT_OR_SHORT,
    PATTERNS,
    UNITS,
    read_counts,
    read_dates,
    read_loosely,
    rough_numbers,
)
from gmtctr.data.codecs.zones import at_midnight, from_clock, names_zone, zoned_cells
from gmtctr.data.times import DAY, EARLIEST, LATEST, SECOND
from gmtctr.errors import InputError
from gmtctr.io.cells import NO_TIME, TEXT, are_digits, as_moments, is_empty, matches
from gmtctr.io.chunks import each_chunk, in_chunks, taken
from gmtctr.io.table import Table

_SHEET_DAYS, _SHEET_1970 = (30_000, 60_000), 25_569  # a spreadsheet's 1982 to 2064, and its 1970
_ERA = 10**8 * SECOND  # 1973; smaller times count from a start of the log's own
_COUNTS, _ORDERS = (*UNITS, "spreadsheet"), ("day first", "month first")
_EMPTY = NO_TIME + 1


@dataclass(frozen=True)
class TimeCodec:
    """A cell may be in any spelling. That of the training files settles what it leaves open."""

    spelling: str = "iso"
    time_format: str | None = None  # the unit or pattern that the user gave
    earliest: int = _ERA  # of the training times, not counting zeros
    latest: int = _ERA
    # Whether it refuses rounded times, unclear zones and 24-03-01. Earlier data sets read them.
    strict: bool = False
    zone: str | None = None  # of times that name none; or else they are read as UTC
    zoneless: bool = False  # whether the log's times are clock times of a zone that is not known
    by_day: bool = False  # whether a date with no time stands for the end of that day
    one_order: bool = False  # whether it refuses another order of day and month than its own

    @property
    def is_ticks(self) -> bool:
        """Whether the log counts from a start of its own, too recent for seconds since 1970."""
        return self.spelling in UNITS and abs(self.latest) < _ERA

    @property
    def doubts(self) -> list[str]:
        """What the user should hear when this spelling was not asked for."""
        if self.spelling == "spreadsheet":
            return ["Read times as a spreadsheet's day numbers. If not, add data.time_format=s."]
        if self.is_ticks:
            return ["Read times as seconds from an unknown start; data.time_format sets the unit."]
        return []

    def decode(
        self, table: Table, column: str, missing: int | None = None, only: Sequence[str] = ()
    ) -> np.ndarray:
        """An empty cell becomes `missing`, if given. Fitting allows `only` some spellings."""
        if self.is_ticks and (dated := table.typed(column, as_moments, NO_TIME)[1] > _EMPTY).any():
            table.refuse(dated, column, "but the log's times are plain numbers. Write them alike.")
        if self.zoneless and (zoned := zoned_cells(table, column)).any():
            remedy = "Train with their zone, as in data.zone=Europe/Paris or data.zone=UTC."
            table.refuse(zoned, column, f"a time with a zone, but the log's have none. {remedy}")
        read = partial(self._of_text, table.connection, only)
        times = table.decoded(column, self._moments if self.zone else as_moments, NO_TIME, read)
        if (bad := times <= (_EMPTY if missing is None else NO_TIME)).any():
            if self.strict:
                refuse_unclear(table, column, bad)
            form = "plain numbers" if self.is_ticks else "dates, such as 2024-03-04T12:00"
            remedy = f"It must have one meaning, and the log's times are {form}."
            if self.one_order and self.spelling in (*_ORDERS, "year first"):
                remedy = f"The log's dates have the {self.spelling}. Write it so, or as 2024-03-04."
            if only:
                remedy = "Mend it, or give its pattern, as in data.time_format='%d/%m/%Y %H:%M'."
            table.refuse(bad, column, f"which cannot be read as a time. {remedy}")
        times = in_chunks(lambda part: np.where(part == _EMPTY, missing or 0, part), times)
        return times + (DAY - 1) * at_midnight(times, self.zone) if self.by_day else times

    def _moments(self, cells: pa.Array) -> np.ndarray | None:
        if (times := as_moments(cells)) is None or getattr(cells.type, "tz", None):
            return times
        return from_clock(times, str(self.zone))

    def _of_text(self, sql: Connection, only: Sequence[str], text: pa.Array) -> np.ndarray:
        """Each cell in the first spelling that fits it: of all there are, or of `only` these."""
        pattern = [self.time_format] if "%" in (self.time_format or "") else []
        dates = [*pattern, "compact", "number", "iso", "named month", "either order"]
        times = np.where(is_empty(text), _EMPTY, NO_TIME)
        for spelling in only or (["number"] if self.is_ticks else dates):
            if (unread := times == NO_TIME).any():
                found = self._read_as(sql, str(spelling), rest := taken(text, unread))
                if self.zone and (spelling != "number" or self.spelling == "spreadsheet"):
                    found = np.where(names_zone(rest), found, from_clock(found, self.zone))
                times[unread] = found
        return times

    def _read_as(self, sql: Connection, spelling: str, text: pa.Array) -> np.ndarray:
        if spelling == "number":
            return self._counted(text)
        if spelling == "either order":
            return self._in_either_order(sql, text)
        if spelling != "compact":
            return (read_dates if self.strict else read_loosely)(sql, spelling, text)
        times, counts = np.full(len(text), NO_TIME), self.spelling in UNITS
        if self.time_format not in UNITS and not (counts and self.earliest < _ERA):
            fits = matches(text, COMPACT if counts else COMPACT_OR_SHORT)
            times[fits] = read_dates(sql, spelling, text.filter(fits))
        return times

    def _in_either_order(self, sql: Connection, text: pa.Array) -> np.ndarray:
        """Dates such as 03/04/24, in the training files' order, or in the only one possible."""
        orders = [*_ORDERS, "year first"] if self.strict else _ORDERS
        readings = {order: self._read_as(sql, order, text) for order in orders}
        usual = readings.pop(self.spelling, np.full(len(text), NO_TIME))
        if self.one_order and self.spelling in orders:
            return usual
        others = np.stack(list(readings.values()))
        latest = others.max(axis=0)
        other = np.where(((others == latest) | (others == NO_TIME)).all(axis=0), latest, NO_TIME)
        if self.spelling in orders and (odd := (usual == NO_TIME) & (other != NO_TIME)).any():
            order = next(name for name, times in readings.items() if (times[odd] != NO_TIME).any())
            warning = f"Some dates are {order}. Those that can be are read {self.spelling}."
            logging.getLogger(__name__).warning(warning)
        return np.where(usual == NO_TIME, other, usual)

    def _counted(self, text: pa.Array) -> np.ndarray:
        """Numbers as times. Their size shows their unit, unless the log has times near 1970."""
        numbers = rough_numbers(text)
        times = np.where(numbers == 0, 0, NO_TIME)
        size, usual = np.abs(numbers), UNITS.get(self.time_format or "", UNITS.get(self.spelling))
        power, from_zero = _power_for(size), usual is not None and self.earliest < _ERA
        if usual is not None and (self.is_ticks or self.time_format in UNITS):
            power[:] = usual
        elif usual is not None and from_zero:
            power = np.minimum(power, usual)
        rough = size * 10.0**power
        fits = (rough < 1e18) & (rough > 0 if self.earliest < _ERA else rough >= _ERA)
        if self.strict and not are_digits(text):
            fits &= ~matches(text, ROUNDED)
        for each in UNITS.values():
            if (chosen := fits & (power == each)).any():
                times[chosen] = read_counts(taken(text, chosen), each)
        days = _are_days(size, size, self.time_format) & (not from_zero)
        times[days] = np.rint((numbers[days] - _SHEET_1970) * 86_400_000).astype(np.int64) * 1000
        return times


def _power_for(size: np.ndarray) -> np.ndarray:
    """The largest of UNITS in which a number of this size is a time before the year 5000."""
    return 6 - 3 * np.searchsorted([1e11, 1e14, 1e17], size, side="right")


def _are_days(least: np.ndarray, most: np.ndarray, time_format: str | None) -> np.ndarray:
    if time_format:
        return (most < 1e7) & (time_format == "spreadsheet")
    return (_SHEET_DAYS[0] < least) & (most < _SHEET_DAYS[1])


def fit_times(
    table: Table,
    column: str,
    time_format: str | None = None,
    clock: TimeCodec | None = None,
    missing: int | None = None,
    zone: str | None = None,
) -> tuple[TimeCodec, np.ndarray]:
    """The codec of a training file's times, and those times. `clock` is the log's codec."""
    if clock and clock.is_ticks:
        return clock, clock.decode(table, column, missing)
    text = table.typed(column, as_moments, NO_TIME)[0]
    text, given = taken(text, ~is_empty(text)), time_format
    if given and given not in _COUNTS:
        given = given if "%" in given else given.replace("_", " ")
        if "%" not in given and given not in (*PATTERNS, "compact"):
            raise InputError(
                f"data.time_format: no format '{time_format}'. Give s, ms, us, ns, spreadsheet, "
                "day_first, month_first, year_first, or a pattern such as '%d/%m/%Y %H:%M'."
            )
    if given and given not in _COUNTS and not (clock and _unread(table, given, text).any()):
        spelling, only = given, [given]
    else:
        spelling = _find_spelling(table, column, text, time_format, clock)
        only = ["number"] if spelling in _COUNTS else list(dict.fromkeys(["iso", spelling]))
    codec = TimeCodec(spelling, time_format, EARLIEST if spelling in UNITS else _ERA, strict=True)
    rules = clock or TimeCodec(zone=zone)
    codec = replace(codec, zone=rules.zone, zoneless=rules.zoneless, one_order=rules.one_order)
    times = codec.decode(table, column, missing, only)
    present = times != missing if missing is not None else np.ones(len(times), bool)
    latest = int(times.max(where=present, initial=0))
    earliest = int(times.min(where=present & (times != 0), initial=latest))
    codec = replace(codec, earliest=earliest, latest=latest)
    if clock and (codec.is_ticks or not present.any()):
        return clock, clock.decode(table, column, missing)
    if spelling in UNITS and time_format not in UNITS:  # seconds among milliseconds pass for 1970
        small = (times < latest / 100) & (times >= 10.0 ** UNITS[spelling] * _ERA / SECOND)
        most = int(times.max(where=small, initial=0))
        if small.any() and most * 100 < times.min(where=times > most, initial=LATEST):
            table.refuse(small, column, "in another unit than the other times. Write them alike.")
        if not codec.is_ticks and not clock:
            refuse_rounded(table, column, times, spelling)
    return codec, times


def _unread(table: Table, spelling: str, text: pa.Array) -> np.ndarray:
    return in_chunks(lambda part: read_dates(table.connection, spelling, part) == NO_TIME, text)


def _find_spelling(
    table: Table, column: str, text: pa.Array, time_format: str | None, clock: TimeCodec | None
) -> str:
    """The spelling that fits most of the `text`, which has no empty value."""
    form = COMPACT if clock and clock.spelling in UNITS else COMPACT_OR_SHORT
    compact = time_format not in UNITS and all(each_chunk(lambda t: matches(t, form).all(), text))
    if compact and not _unread(table, "compact", text).any():
        return "compact" if len(text) else "iso"
    sizes = in_chunks(lambda part: np.abs(rough_numbers(part)), text)
    if (numbers := np.isfinite(sizes)).sum() * 2 >= max(len(text), 1):
        least, most = sizes.min(where=numbers, initial=np.inf), sizes.max(where=numbers, initial=0)
        if _are_days(least, most, time_format):
            return "spreadsheet"
        unit = next(name for name, power in UNITS.items() if power == _power_for(most))
        if time_format in UNITS:
            return time_format
        if not (clock and clock.spelling in UNITS and most >= _ERA / SECOND):
            refuse_stamps(table, column, text, unit)
        return unit
    if not len(text := taken(text, ~matches(text, r"^\d{4}[-/.]"))):
        return "iso"
    times = {n: in_chunks(partial(read_dates, table.connection, n), text) for n in PATTERNS}
    best = min(times, key=lambda name: np.count_nonzero(times[name] == NO_TIME))
    read = times[best]
    rivals = [
        n
        for n, t in times.items()
        if ((t != NO_TIME) | (read == NO_TIME)).all() and (t != read).any()
    ]
    # Read year first, the days of 25/03/24 to 28/03/24 would be years, and far apart.
    if "year first" in rivals and 2 * _span(read) < _span(times["year first"]):
        rivals.remove("year first")
    if rivals and not (clock and clock.spelling in (best, *rivals)):
        _refuse_order(table, column, [best, *rivals])
    return clock.spelling if clock and rivals else best


def _refuse_order(table: Table, column: str, orders: Sequence[str]) -> None:
    units = [name.split()[0] for name in orders]
    table.refuse(
        ~is_empty(table.text(column)),
        column,
        f"and no row shows whether the {' or the '.join(units)} comes first. Add data.time_format="
        f"{' or '.join(f'{unit}_first' for unit in units)}, or write dates as 2024-03-04.",
    )


def _span(times: np.ndarray) -> int:
    return int(times.max()) - int(times.min(where=times != NO_TIME, initial=LATEST))


def parse_time(sql: Connection, text: str, key: str, clock: TimeCodec | None) -> int:
    """One time that the user typed as the setting `key`."""
    codec = replace(clock, time_format=None) if clock else TimeCodec(earliest=EARLIEST, strict=True)
    if (time := int(codec._of_text(sql, (), pa.array([text], TEXT))[0])) <= _EMPTY:
        form = "a number, like the log's" if codec.is_ticks else "2024-03-04T12:00"
        raise InputError(f"{key}: cannot read '{text}' as one time. Write it as {form}.")
    return time
