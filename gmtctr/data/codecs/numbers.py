"""Numbers, with a decimal point or a decimal comma."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.io.cells import (
    PLAIN_NUMBER,
    are_digits,
    as_fractions,
    by_value,
    is_empty,
    is_in,
    matches,
)
from gmtctr.io.table import Table

Mark = Literal["point", "comma"]

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n")
_GAP = "[ '’]"  # between thousands
_POINT = r"^[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?$"
_COMMA = r"^[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?$"


@dataclass(frozen=True)
class NumberCodec:
    """Most text can be read in one way only. The two flags settle the text that cannot."""

    point_groups: bool = False  # whether 1.234 is 1234
    comma_groups: bool | None = None  # whether 1,234 is 1234; it is refused if this is None
    only: Mark | None = None  # the decimal mark that all text must have, if there is such a rule
    kind: Literal["numeric"] = "numeric"

    @classmethod
    def fit(cls, table: Table, column: str, decimal: Mark | None) -> tuple[Self, np.ndarray]:
        """The codec, and `parse` of the column, in which all text must have the same mark."""
        text = table.typed(column, as_fractions, np.nan)[0]
        mark = decimal or _find_mark(table, column, by_value(_undecorated, text))
        strict = cls(mark == "comma", mark and mark == "point", mark or "point")
        numbers = strict.parse(table, column)
        if decimal:
            return strict, numbers
        grouped = mark == "comma" and bool(matches(text, r"\.").any())
        return replace(strict, point_groups=grouped, only=None), numbers

    def decode(self, table: Table, column: str) -> np.ndarray:
        return finite(table, column, self.parse(table, column))

    def parse(self, table: Table, column: str) -> np.ndarray:
        """A column's numbers: NaN where one is missing, and infinite where a value is not one."""
        return table.decoded(column, as_fractions, np.nan, lambda t: by_value(self._of_text, t))

    def _of_text(self, text: pa.Array) -> np.ndarray:
        has_points = not (self.point_groups or self.only == "comma")
        if are_digits(text) or (has_points and matches(text, PLAIN_NUMBER).all()):
            return text.cast(pa.float64()).to_numpy()
        text = _undecorated(text)
        point, comma = _forms(text)
        if self.only:
            point, comma = point & (self.only == "point"), comma & (self.only == "comma")
        else:
            both, has_comma = point & comma, matches(text, ",")
            point &= ~both | np.where(has_comma, self.comma_groups is True, not self.point_groups)
            comma &= ~both | np.where(has_comma, self.comma_groups is False, self.point_groups)
        numbers = np.where(is_in(text, _MISSING), np.nan, np.inf)
        for fits, thousands in ((point, ","), (comma, ".")):
            digits = pc.replace_substring(text.filter(fits), thousands, "")
            numbers[fits] = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()
        return numbers


def finite(table: Table, column: str, numbers: np.ndarray) -> np.ndarray:
    """The `numbers` that were parsed from a column, unless one of its values is no number."""
    if (bad := np.isinf(numbers)).any():
        remedy = "Leave it empty, or write digits and a decimal point (or the data.decimal mark)."
        table.refuse(bad, column, f"which is not a finite number with one meaning. {remedy}")
    return numbers


def is_missing(text: pa.Array) -> np.ndarray:
    return is_in(pc.utf8_lower(text), _MISSING)


def _undecorated(text: pa.Array) -> pa.Array:
    """The text without currencies, gaps and a ledger's signs. Points and commas stay."""
    text = pc.utf8_lower(text)
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    text = pc.replace_substring_regex(text, r"^[$€£¥]\s*|\s*[$€£¥%]$", "")
    text = pc.replace_substring_regex(text, r"^\([$€£¥]?(\d[^()]*)\)$|^(\d.*)-$", r"-\1\2")
    grouped = pc.match_substring_regex(text, f"^[+-]?\\d{{1,3}}({_GAP}\\d{{3}})+([.,]\\d+)?$")
    return pc.if_else(grouped, pc.replace_substring_regex(text, _GAP, ""), text)


def _forms(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Which values are numbers with a decimal point, and which with a decimal comma."""
    return matches(text, _POINT), matches(text, _COMMA)


def _find_mark(table: Table, column: str, text: pa.Array) -> Mark | None:
    """The decimal mark that the column's values show, or else the rest of its file, if any."""
    separators = {
        origin.layout and origin.layout.separator for origin in table.origins if not origin.added
    }
    # Files with decimal commas are separated by semicolons. Only there may 1.234 be a thousand.
    semicolons = separators == {";"}
    if not (marked := matches(text, "[,.]" if semicolons else ",")).any():
        return "point" if separators == {","} or matches(text, r"\.").any() else None
    point, comma = _forms(text)
    if comma.sum() != point.sum() or not (open_ := marked & point & comma).any():
        return "comma" if comma.sum() > point.sum() else "point"
    if separators == {","} or not (point | is_in(text, _MISSING)).all():
        return "point"
    shown = set(_marks_of_columns(table))
    if len(shown) == 1 and (semicolons or shown == {"point"}):  # 12,40 may be a list
        return shown.pop()
    if not semicolons or not matches(text, ",").any():
        remedy = "Add data.decimal=point or comma, or write plain numbers."
        table.refuse(open_, column, f"whose mark may set off thousands or decimals. {remedy}")
    return "comma"


def _marks_of_columns(table: Table) -> list[Mark]:
    """The mark of each column that can have only one, in the whole of the files."""
    if "marks" not in table.memo:
        table.memo["marks"] = []
        for other in map(replace(table, picked=None).text, table.columns):
            all_point, all_comma = ((form | is_empty(other)).all() for form in _forms(other))
            if all_point != all_comma:
                table.memo["marks"].append("comma" if all_comma else "point")
    return table.memo["marks"]
