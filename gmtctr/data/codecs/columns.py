"""Columns as labels, numbers, categories and lists, and the guess at which is which."""

import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.fields import Kind
from gmtctr.data.schema import DataSettings
from gmtctr.io.chunks import each_chunk
from gmtctr.io.names import plain_name
from gmtctr.io.table import LIST_MARK, Table, by_value, holds, is_empty

MAX_LIST = 1000  # values in one cell
_FEW = 20  # whole numbers with no more distinct values than this are categories
_NO_NUMBER = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n")
_TRUE, _FALSE = ("true", "t", "yes", "y"), ("false", "f", "no", "n")
_GAP = "[ '’]"  # between thousands
_POINT = r"^[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?$"
_COMMA = r"^[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?$"

Column: TypeAlias = pa.Array | np.ndarray  # text, lists of text, or float64 with NaN for missing


def is_in(text: pa.Array, values: Sequence[str]) -> np.ndarray:
    return holds(pc.is_in(text, pa.array(values, pa.large_string())))


def among(table: Table, column: str, values: Sequence[str]) -> np.ndarray:
    """A mask of the rows that hold one of `values`."""
    spelt = _spell_once(pa.array(values, pa.large_string()))
    return by_value(lambda text: is_in(_spell_once(text), spelt.to_pylist()), table.text(column))


def _plain_numbers(text: pa.Array) -> pa.Array:
    """Without currencies, gaps and a ledger's signs. Points and commas stay."""
    text = pc.utf8_lower(text)
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    text = pc.replace_substring_regex(text, r"^[$€£¥]\s*|\s*[$€£¥%]$", "")
    text = pc.replace_substring_regex(text, r"^\([$€£¥]?(\d[^()]*)\)$|^(\d.*)-$", r"-\1\2")
    grouped = pc.match_substring_regex(text, f"^[+-]?\\d{{1,3}}({_GAP}\\d{{3}})+([.,]\\d+)?$")
    return pc.if_else(grouped, pc.replace_substring_regex(text, _GAP, ""), text)


def _parse_numbers(table: Table, column: str, data: DataSettings) -> np.ndarray:
    """A column's numbers: NaN where one is missing, and infinite where a value is not one."""
    plain = by_value(_plain_numbers, table.text(column))
    comma = data.decimal == "comma" if data.decimal else _has_decimal_commas(table, column, plain)

    def parse(text: pa.Array) -> np.ndarray:
        numbers = np.where(is_in(text, _NO_NUMBER), np.nan, np.inf)
        fits = holds(pc.match_substring_regex(text, _COMMA if comma else _POINT))
        if comma:
            text = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
        digits = pc.replace_substring(text.filter(fits), ",", "")
        numbers[fits] = digits.cast(pa.float64()).to_numpy()
        return numbers

    return by_value(parse, plain)


def _has_decimal_commas(table: Table, column: str, text: pa.Array) -> bool:
    """By the column's own values; or else, where both forms fit, by the rest of its file."""
    separators = {origin.layout and origin.layout.separator for origin in table.origins}
    # Files with decimal commas are separated by semicolons. Only there may 1.234 be a thousand.
    marked = holds(pc.match_substring_regex(text, "[,.]" if separators == {";"} else ","))
    if not marked.any():
        return False
    point, comma = _forms(text)
    if comma.sum() != point.sum() or not (open_ := marked & point & comma).any():
        return bool(comma.sum() > point.sum())
    if separators == {","} or not (point | is_in(text, _NO_NUMBER)).all():
        return False
    shown = set()
    for other in map(table.text, table.columns):
        all_point, all_comma = ((form | is_empty(other)).all() for form in _forms(other))
        if all_point != all_comma:
            shown.add(bool(all_comma))
    if len(shown) == 1 and (separators == {";"} or shown == {False}):  # 12,40 may be a list
        return shown.pop()
    if separators != {";"} or not holds(pc.match_substring(text, ",")).any():
        remedy = "Add data.decimal=point or comma, or write plain numbers."
        table.refuse(open_, column, f"whose mark may set off thousands or decimals. {remedy}")
    return True


def _forms(text: pa.Array) -> list[np.ndarray]:
    """Which values are numbers with a decimal point, and which with a decimal comma."""
    return [holds(pc.match_substring_regex(text, form)) for form in (_POINT, _COMMA)]


def read_numbers(table: Table, column: str, data: DataSettings) -> np.ndarray:
    numbers = _parse_numbers(table, column, data)
    if (bad := np.isinf(numbers)).any():
        table.refuse(bad, column, "which is not a finite number. Mend it or leave it empty.")
    return numbers


def read_labels(table: Table, data: DataSettings) -> np.ndarray:
    column = data.label
    assert column
    numbers = _parse_numbers(table, column, data)
    if data.threshold is not None:
        if not (fine := np.isfinite(numbers)).all():
            table.refuse(~fine, column, "but data.threshold needs a number in every row.")
        return (numbers >= data.threshold).view(np.int8)

    def label_of(text: pa.Array) -> np.ndarray:
        said = [is_in(pc.utf8_lower(text), words) for words in (_FALSE, _TRUE)]
        return np.select(said, [0, 1], -1).astype(np.int8)

    words = by_value(label_of, table.text(column))
    positive = (numbers == 1) | (words == 1)
    if (bad := ~positive & (numbers != 0) & (words != 0)).any():
        remedy = "For a rating or a watch time, add data.threshold=N: from N up is a click."
        if not (np.isfinite(numbers) & bad).any():
            remedy = "Mend those rows, or leave them out with data.drop."
        table.refuse(bad, column, f"but a label must be 0 or 1. {remedy}")
    return positive.view(np.int8)


def _spell_once(text: pa.Array) -> pa.Array:
    """One spelling for a category that tools write in several: 9.0 and 9, TRUE and true."""
    text = pc.replace_substring_regex(text, r"^(-?\d+)[.,](00?|0{4,})$", r"\1")  # not 9,000
    lower = pc.utf8_lower(text)
    return pc.if_else(is_in(lower, ("true", "false")), lower, text)


def read_lists(table: Table, column: str, separator: str) -> pa.Array:
    def cells_of(text: pa.Array) -> pa.Array:
        return pc.split_pattern(pc.replace_substring(text, separator, LIST_MARK), LIST_MARK)

    def lists_of(text: pa.Array) -> pa.Array:
        cells = cells_of(text)
        values = _spell_once(pc.utf8_trim_whitespace(cells.flatten()))
        filled = ~is_empty(values)
        offsets = np.concatenate([[0], np.cumsum(filled)])[cells.offsets.to_numpy()]
        return pa.LargeListArray.from_arrays(offsets, values.filter(filled))

    text = table.text(column)
    long = by_value(lambda part: pc.list_value_length(cells_of(part)).to_numpy() > MAX_LIST, text)
    if long.any():
        table.refuse(long, column, f"a list of more than {MAX_LIST:,} values, which is the limit.")
    return by_value(lists_of, text)


def buckets_of(data: DataSettings, column: str) -> int | None:
    return next((n for c, n in data.hash.items() if plain_name(c) == plain_name(column)), None)


def list_separator(data: DataSettings, column: str) -> str | None:
    return next((s for c, s in data.lists.items() if plain_name(c) == plain_name(column)), None)


def read_column(table: Table, column: str, kind: Kind, data: DataSettings) -> Column:
    if kind == "numeric":
        return read_numbers(table, column, data)
    if kind == "list":
        return read_lists(table, column, list_separator(data, column) or "|")
    return by_value(_spell_once, table.text(column))


def declared_kind(data: DataSettings, column: str) -> Kind | None:
    if list_separator(data, column):
        return "list"
    if plain_name(column) in map(plain_name, data.categorical):
        return "categorical"
    return "numeric" if plain_name(column) in map(plain_name, data.numeric) else None


def guess_kind(table: Table, column: str, data: DataSettings, ordered: bool = False) -> Kind:
    """What the settings say; else a list if it has `|`, or a number unless it looks like a code.

    A few whole numbers look like codes, unless they are known to be `ordered`.
    """
    if kind := declared_kind(data, column):
        return kind
    name = plain_name(column)
    text = table.text(column)
    if _any_matches(text, f"[|{LIST_MARK}]"):
        return "list"
    named_id = re.search(r"(^|_)(id|code|zip)$", name) or re.search(r"[a-z]I[dD]$", column)
    if named_id or buckets_of(data, column) or _any_matches(text, r"^0\d|^\d{17,}$"):
        return "categorical"
    numbers = _parse_numbers(table, column, data)
    good, bad = np.isfinite(numbers), np.isinf(numbers)
    quantity = _is_quantity(each_chunk(lambda part, kept: part[kept], numbers, good))
    if not bad.any():
        return "numeric" if quantity or (ordered and good.any()) else "categorical"
    if quantity and bad.sum() <= good.sum() / 5:
        remedy = f"Mend it, or add 'data.categorical=[{column}]'."
        table.refuse(bad, column, f"in a column that otherwise holds numbers. {remedy}")
    return "categorical"


def _any_matches(text: pa.Array, pattern: str) -> bool:
    distinct = each_chunk(pc.unique, text)
    return any(holds(pc.match_substring_regex(values, pattern)).any() for values in distinct)


def _is_quantity(pieces: Iterable[np.ndarray]) -> bool:
    values = np.zeros(0)
    for piece in pieces:
        values = np.union1d(values, piece)
        if len(values) > _FEW or (values % 1 != 0).any():
            return True
    return False
