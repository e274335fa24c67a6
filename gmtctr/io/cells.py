"""The cells of a column with the types that they came in, and the one rule for a cell as text."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.io.chunks import in_chunks

TEXT = pa.large_string()
LIST_MARK = "\x1f"  # joins the values of a cell that arrived as a list
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"  # how Spark and Hive name the folder of null
NO_TIME = np.iinfo(np.int64).min
PLAIN_NUMBER = r"^[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,3})?$"
_EMPTY = pa.scalar("", TEXT)

View = Callable[[pa.Array], Any]  # gives an Arrow or a NumPy array, with a value for each cell


@dataclass(frozen=True)
class Cells:
    """Some rows of a column. JSON and Python objects can mix types, so each type has an array."""

    arrays: Sequence[pa.Array]
    places: np.ndarray | None = None  # of each row in the arrays end to end; None for one array

    def __len__(self) -> int:
        return len(self.arrays[0] if self.places is None else self.places)

    def take(self, rows: np.ndarray) -> "Cells":
        if self.places is None:
            return Cells([self.arrays[0].take(rows)])
        wanted, places = np.unique(self.places[rows], return_inverse=True)
        ends = np.cumsum([len(array) for array in self.arrays])
        parts = zip(
            self.arrays, np.split(wanted, wanted.searchsorted(ends[:-1])), ends, strict=True
        )
        return Cells([array.take(at - end + len(array)) for array, at, end in parts], places)

    def viewed(self, view: View) -> Any:
        parts = [view(array) for array in self.arrays]
        if self.places is None:
            return parts[0]
        join = np.concatenate if isinstance(parts[0], np.ndarray) else pa.concat_arrays
        return join(parts).take(self.places)


def as_text(values: pa.Array) -> pa.Array:
    """Cells of any type as trimmed text, which is empty where there is no value."""
    kind = values.type
    if pa.types.is_integer(kind) or pa.types.is_null(kind):
        return _filled(values)
    if pa.types.is_floating(kind):
        return _float_text(values.to_numpy(zero_copy_only=False))
    if pa.types.is_timestamp(kind):
        text = values.cast(pa.timestamp(kind.unit)).cast(TEXT)
        zone = "+00" if kind.tz else ""
        values = pc.replace_substring_regex(text, r"(:\d\d)(?:\.0+|(\.\d*?)0*)?$", rf"\1\2{zone}")
    elif pa.types.is_list(kind):
        lists = pa.ListArray.from_arrays(values.offsets, as_text(values.values))
        values = pc.binary_join(lists, pa.scalar(LIST_MARK, TEXT))
    text = _filled(values)
    if are_words(text):
        return text
    if not (plain := holds(pc.string_is_ascii(text))).all():
        text = pc.replace_with_mask(text, ~plain, by_value(_composed, text.filter(~plain)))
    return pc.utf8_trim_whitespace(text)


def shown(text: str) -> str:
    """A cell's text for a message. A list is shown as a list."""
    if LIST_MARK in text:
        spelt = repr(text[:60].split(LIST_MARK))
        return spelt if len(text) <= 60 else f"{spelt[:-1]}, ...]"
    return repr(text[:60]) if text else "an empty value"


def _filled(values: pa.Array) -> pa.Array:
    text = values if values.type == TEXT else values.cast(TEXT)
    return text.fill_null(_EMPTY) if text.null_count else text


def _composed(text: pa.Array) -> pa.Array:
    """Text that looks the same is the same, whichever system wrote its accents and spaces."""
    spaced = pc.replace_substring(text, "\xa0", " ").to_pylist()
    return pa.array([unicodedata.normalize("NFC", value) for value in spaced], TEXT)


def _float_text(numbers: np.ndarray) -> pa.Array:
    """Whole floats are written as integers, which is what they were before one went missing.

    A float too large to hold every whole number gets an exponent, by which an ID is refused.
    """
    rounded = np.abs(numbers) >= 2 ** (np.finfo(numbers.dtype).nmant + 1)
    whole = (np.floor(numbers) == numbers) & ~rounded
    text = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=~whole).cast(TEXT)
    if (other := ~whole & ~np.isnan(numbers)).any():
        pairs = zip(numbers[other], rounded[other], strict=True)
        # `str` gives a float32 its few digits, and `float` then writes them with no exponent.
        spelt = [f"{n:.16e}" if large else repr(float(str(n))) for n, large in pairs]
        text = pc.replace_with_mask(text, other, pa.array(spelt, TEXT))
    return _filled(text)


def as_fractions(values: pa.Array) -> np.ndarray | None:
    """Floats and decimals as float64. Integers are left to `as_text`, which loses no digit."""
    kind = values.type
    if kind == pa.float32() or (pa.types.is_decimal(kind) and kind.scale):
        values = values.cast(TEXT).cast(pa.float64())  # so that 0.1 is not 0.10000000149
    return values.to_numpy(zero_copy_only=False) if values.type == pa.float64() else None


def as_moments(values: pa.Array) -> np.ndarray | None:
    """Timestamps and dates as UTC microseconds."""
    if not (pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)):
        return None
    times = values.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return times.fill_null(NO_TIME).to_numpy()


def holds(condition: pa.Array) -> np.ndarray:
    """An Arrow condition as a NumPy mask."""
    condition = condition.fill_null(False) if condition.null_count else condition
    return condition.to_numpy(zero_copy_only=False)


def blank_text(rows: int) -> pa.Array:
    return pa.repeat(pa.scalar("", TEXT), rows)


def is_empty(text: pa.Array) -> np.ndarray:
    return holds(pc.equal(text, _EMPTY))


def is_in(text: pa.Array, values: Sequence[str]) -> np.ndarray:
    return holds(pc.is_in(text, pa.array(values, TEXT)))


def are_digits(text: pa.Array) -> bool:
    """Whether every value has only 0 to 9. For a few values, a pattern takes ten times as long."""
    return not pc.ascii_is_decimal(text).false_count


def are_words(text: pa.Array) -> bool:
    """Like `are_digits`, for ASCII letters and digits."""
    return not pc.ascii_is_alnum(text).false_count


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return holds(pc.match_substring_regex(text, pattern))


def by_value(function: View, text: pa.Array) -> Any:
    """Like `in_chunks`, but the function is asked once for each distinct value of a chunk."""

    def spread(part: pa.Array) -> Any:
        encoded = part.dictionary_encode()
        return function(encoded.dictionary).take(encoded.indices.to_numpy())

    return in_chunks(spread, text)
