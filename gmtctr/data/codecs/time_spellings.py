"""The spellings of a time. Each reads text as UTC microseconds, or NO_TIME if it does not fit."""

import re
from contextlib import suppress
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection as Connection

from gmtctr.data.times import SECOND
from gmtctr.errors import InputError
from gmtctr.io.cells import NO_TIME, PLAIN_NUMBER, are_digits, as_moments, holds, matches

UNITS = {"s": 6, "ms": 3, "us": 0, "ns": -3}  # the power of ten that gives microseconds
COMPACT = r"^(19|20)\d{6}(T?\d{6}Z?)?$"
COMPACT_OR_SHORT = rf"{COMPACT}|^(19|20)\d{{8}}(\d\d)?$"  # also to the hour or the minute
_CLOCKS: tuple[str, ...] = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_CLOCKS += (" %H:%M:%S%z", " %H:%M:%S %z", *(f",{clock}" for clock in _CLOCKS[1:]))


def _patterns(*dates: str) -> list[str]:
    # Two-digit years come first: %Y would read 24 as the year 24.
    dated = [date.replace("Y", year) for year in ("%y", "%Y") for date in dates]
    return [date + clock for date in dated for clock in _CLOCKS]


PATTERNS = {
    "named month": [
        *_patterns("%d %b Y", "%d-%b-Y", "%d %B Y", "%b %d, Y", "%B %d, Y", "%b %d Y", "%B %d Y"),
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a, %d %b %Y %H:%M:%S",
        "%a, %d %b %Y %H:%M:%S %z",
    ],
    "day first": _patterns("%d/%m/Y", "%d.%m.Y", "%d-%m-Y"),
    "month first": _patterns("%m/%d/Y", "%m-%d-Y"),
    "year first": [
        date + clock for date in ("%y-%m-%d", "%y/%m/%d", "%y.%m.%d") for clock in _CLOCKS
    ],
}
_ISO = r"""CASE WHEN regexp_matches(v, '^\d{4}[-/.]\d') THEN epoch_us(coalesce(
    try_strptime(v, $patterns), try_cast(regexp_replace(regexp_replace(regexp_replace(
        regexp_replace(regexp_replace(v, '(:\d\d),', '\1.'), '(T\d\d)$', '\1:00'),
        '^(\d{4})\.(\d+)\.', '\1-\2-'), '([ T]\d\d:\d\d)(Z|[+-].*)$', '\1:00\2'),
        ' ([+-]\d\d:?\d\d)$', '\1') AS TIMESTAMPTZ))) END"""
_ISO_PATTERNS = [date + clock for date in ("%Y-%m-%d", "%Y/%m/%d") for clock in _CLOCKS[4:6]]
_MINUTE = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_USUAL_ISO = {None: rf"{_MINUTE}$|^\d{{4}}-\d\d-\d\d$", "UTC": rf"{_MINUTE}(Z|[+-]\d\d(:?\d\d)?)$"}
# Hours ahead of UTC. Names with several meanings, such as BST, CST, IST and PST, are left out.
ZONES = {"UTC": 0, "UT": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2}
ZONES |= {"EEST": 3, "MSK": 3, "WAT": 1, "CAT": 2, "SAST": 2, "EAT": 3, "PKT": 5, "WIB": 7}
ZONES |= {"WITA": 8, "WIT": 9, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AWST": 8, "AEST": 10}
ZONES |= {"AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "EST": -5, "EDT": -4, "MST": -7}
ZONES |= {"MDT": -6, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10}
_NAMED = r"(?is)^(?P<time>.*:\d\d(?:[.,]\d+)?(?: ?[AP]M)?) +(?P<zone>[A-Z]{1,5})$"
_OF_HALVES = r"(?i) [AP]M$"


def zone_names(text: pa.Array) -> tuple[np.ndarray, pa.Array, pa.Array]:
    """Which times end in the short name of a zone; and for those, the rest and the name."""
    named = ~holds(pc.ascii_is_decimal(pc.utf8_slice_codeunits(text, -1)))
    if named.any():
        named = matches(text, _NAMED) & ~matches(text, _OF_HALVES)
    parts = pc.extract_regex(text.filter(named), _NAMED)
    return named, parts.field("time"), pc.utf8_upper(parts.field("zone"))


def read_dates(sql: Connection, spelling: str, text: pa.Array) -> np.ndarray:
    """Like `read_loosely`, but a zone's short name must be in ZONES, or in the pattern itself."""
    if not len(text):
        return np.zeros(0, np.int64)
    named, rest, zones = zone_names(text)
    if not named.any() or ("%" in spelling and re.search(r"(?<!%)[A-Za-z]$", spelling)):
        return read_loosely(sql, spelling, text)
    times = np.full(len(text), NO_TIME)
    times[~named] = read_loosely(sql, spelling, text.filter(~named))
    local = read_loosely(sql, re.sub(r" *%Z$", "", spelling), rest)
    known = pc.index_in(zones, pa.array(ZONES, zones.type)).fill_null(-1).to_numpy()
    ahead = np.array(list(ZONES.values()))[known] * 3600 * SECOND
    times[named] = np.where((known < 0) | (local == NO_TIME), NO_TIME, local - ahead)
    return times


def read_loosely(sql: Connection, spelling: str, text: pa.Array) -> np.ndarray:
    """`spelling` is "iso", "compact", a name in PATTERNS, or a pattern of the user's."""
    if spelling == "compact":
        digits = "rpad(regexp_replace(v, '[TZ]', '', 'g'), 14, '0')"
        return _query(sql, f"epoch_us(try_strptime({digits}, '%Y%m%d%H%M%S'))", text)
    if spelling != "iso":
        patterns = PATTERNS.get(spelling, [spelling])
        return _query(sql, "epoch_us(try_strptime(v, $patterns))", text, patterns=patterns)
    times = np.full(len(text), NO_TIME)
    for zone, form in _USUAL_ISO.items():  # Arrow reads these far sooner than a query would
        if (fits := matches(text, form)).any():
            with suppress(pa.ArrowInvalid):  # there is a day such as 30 February
                times[fits] = as_moments(text.filter(fits).cast(pa.timestamp("us", zone)))
    rest = times == NO_TIME
    times[rest] = _query(sql, _ISO, text.filter(rest), patterns=_ISO_PATTERNS)
    return times


def _query(sql: Connection, expression: str, text: pa.Array, **parameters: Any) -> np.ndarray:
    if not len(text):
        return np.zeros(0, np.int64)
    sql.register("operand", pa.table({"v": text}))
    try:
        times = sql.sql(f"SELECT {expression} FROM operand", params=parameters or None)
        return times.to_arrow_table()[0].fill_null(NO_TIME).to_numpy()
    except (
        duckdb.InvalidInputException,
        duckdb.BinderException,
        duckdb.ConversionException,
    ) as error:
        raise InputError(f"data.time_format: {str(error).splitlines()[0]}") from None
    except UnicodeDecodeError:  # DuckDB's message quotes the first byte of the character
        raise InputError("data.time_format: each % must be followed by a code, as in %d.") from None


def rough_numbers(text: pa.Array) -> np.ndarray:
    """The text as floats, which show a number's size. They are NaN where it is no number."""
    if not are_digits(text):
        text = pc.replace_substring(text, ",", ".")
        text = pc.if_else(matches(text, PLAIN_NUMBER), text, None)
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)


def read_counts(text: pa.Array, power: int) -> np.ndarray:
    """Numbers times 10 ** `power`, exactly: a row one microsecond late would see its own edge."""
    if power >= 0 and are_digits(text):
        return text.cast(pa.int64()).to_numpy() * 10**power
    exact = pc.replace_substring(text, ",", ".").cast(pa.decimal128(38, 12), safe=False)
    exact = pc.round(exact, 6, "half_towards_infinity").view(pa.decimal128(38, 12 - power))
    return pc.round(exact, 0, "half_towards_infinity").cast(pa.int64()).to_numpy()
