"""Signs that a column of times does not mean what it seems to."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.codecs.time_spellings import UNITS, ZONES, zone_names
from gmtctr.data.times import EARLIEST, LATEST, SECOND
from gmtctr.io.cells import is_empty, is_in, matches
from gmtctr.io.chunks import each_chunk, in_chunks
from gmtctr.io.table import Table

# How a spreadsheet shows a long number. Others that write an exponent keep all digits.
ROUNDED = r"^\d([.,]\d{0,8})?E\+0*(9|1\d)$"
_EXPORT = "Export the column again, as whole numbers or as text."
_ENOUGH = 20  # values, which do not share a trait by chance
_PARTS = {
    "%Y": r"(19|20)\d\d",
    "%y": r"\d\d",
    "%m": "(0[1-9]|1[0-2])",
    "%d": r"(0[1-9]|[12]\d|3[01])",
}
_PARTS |= {"%H": r"([01]\d|2[0-3])", "%M": r"[0-5]\d", "%S": r"[0-5]\d", "%g": r"\d{3}"}
_STAMPS = ("%Y%m", "%y%m%d", "%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y", "%y%m%d%H", "%y%m%d%H%M")
_STAMPS += ("%y%m%d%H%M%S", "%Y%m%d%H%M%S%g")  # type: ignore[assignment]


def refuse_stamps(table: Table, column: str, text: pa.Array, unit: str) -> None:
    """Digits such as 14102100 pass for a count of the `unit`. `text` has no empty value."""
    fitting = []
    for stamp in _STAMPS:
        form = "".join(_PARTS[stamp[at : at + 2]] for at in range(0, len(stamp), 2))
        form = f"^{form}$"
        if matches(text[:1], form).all() and matches(text, form).all():
            fitting.append(stamp)
    # A few of today's seconds, such as 1709251200, may have this form by chance.
    by_chance = fitting == ["%y%m%d%H%M"] and matches(text, "^1").all()
    if fitting and not (by_chance and len(pc.unique(text)) < _ENOUGH):
        patterns = " or ".join(f"data.time_format='{stamp}'" for stamp in fitting)
        table.refuse(
            ~is_empty(table.text(column)),
            column,
            f"whose digits look like a date. If they are one, add {patterns}, or write dates as "
            f"2024-03-04T12:00. If they count time, add their unit, as in data.time_format={unit}.",
        )


def refuse_rounded(table: Table, column: str, times: np.ndarray, unit: str) -> None:
    """Counts of the `unit` since 1970 that keep only six digits, or those of a 32-bit float."""

    def lost_digits(part: np.ndarray) -> bool:
        counts = part / 10.0 ** UNITS[unit]
        return bool(((part % (10**4 * SECOND) == 0) | (counts.astype(np.float32) == counts)).all())

    if len(times) < _ENOUGH or not all(each_chunk(lost_digits, times)):
        return
    # Whole days fit a float too.
    if times.min() < times.max() and any(each_chunk(lambda t: (t % (60 * SECOND)).any(), times)):
        table.refuse(
            ~is_empty(table.text(column)),
            column,
            f"and every time seems to have been rounded to a few digits. {_EXPORT} "
            f"To use the times as they are, add data.time_format={unit}.",
        )


def refuse_unclear(table: Table, column: str, unread: np.ndarray) -> None:
    """Gives the cause of `unread` times, if it is one of those that no setting mends."""
    text = table.text(column)
    if (rounded := unread & matches(text, ROUNDED)).any():
        table.refuse(rounded, column, f"a time that a spreadsheet has rounded. {_EXPORT}")
    if (zoned := unread & in_chunks(_has_unclear_zone, text)).any():
        remedy = "Replace the name by its offset, such as +01:00."
        table.refuse(zoned, column, f"whose zone is unknown or has several meanings. {remedy}")


def _has_unclear_zone(text: pa.Array) -> np.ndarray:
    named, _, zones = zone_names(text)
    unclear = np.zeros(len(text), bool)
    unclear[named] = ~is_in(zones, list(ZONES))
    return unclear


def stray_times(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The few early and late times that lie further from the others than those from each other."""
    if len(times) < _ENOUGH:
        return np.zeros(len(times), bool), np.zeros(len(times), bool)
    sample = times[:: len(times) // 10**5 + 1]
    low, high = (int(time) for time in np.quantile(sample, [0.05, 0.95], method="nearest"))
    reach = max(high - low, 30 * 86_400 * SECOND)
    late, early = times > min(high + reach, LATEST), times < max(low - reach, EARLIEST)
    first, last = (
        int(times.min(where=~early, initial=low)),
        int(times.max(where=~late, initial=high)),
    )
    late &= int(times.min(where=late, initial=LATEST)) - last > reach  # or else it is a long tail
    early &= first - int(times.max(where=early, initial=EARLIEST)) > reach
    return early, late
