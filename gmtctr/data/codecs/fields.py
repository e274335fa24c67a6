"""The codecs that a model's fields can have, and the guess at which one a column needs."""

import re
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.codecs.brackets import OPENING, CutShortError, parse_list
from gmtctr.data.codecs.categories import CategoryCodec, ListCodec
from gmtctr.data.codecs.numbers import NumberCodec, finite, is_missing
from gmtctr.data.codecs.texts import TextCodec
from gmtctr.data.codecs.vectors import VectorCodec, holds_vectors
from gmtctr.data.content.columns import Content, Vectors
from gmtctr.data.content.text_model import TextModel
from gmtctr.data.fields import Field, Kind
from gmtctr.data.schema import DataSettings
from gmtctr.io.cells import LIST_MARK, PLAIN_NUMBER, as_fractions, by_value, matches
from gmtctr.io.chunks import each_chunk
from gmtctr.io.names import plain_name, type_suffix
from gmtctr.io.table import Table

FieldCodec: TypeAlias = CategoryCodec | ListCodec | NumberCodec | VectorCodec | TextCodec
# An Arrow array has text or lists of text, and a NumPy array has float64 with NaN for missing.
Column: TypeAlias = pa.Array | np.ndarray | Content

_CATEGORY = CategoryCodec(hive=True)
_FEW = 20  # whole numbers with no more distinct values than this are categories
_SAMPLE = 1000  # cells
_OF_HEADERS: dict[str, Kind] = {":token": "categorical", ":token_seq": "list", ":float": "numeric"}


def field_of(column: str, codec: FieldCodec, owner: str) -> Field:
    return Field(column, codec.kind, owner, is_text=isinstance(codec, TextCodec))


def is_vector(table: Table, column: str, data: DataSettings) -> bool:
    """Whether a column is named in data.vectors, or starts with vectors and is not named at all."""
    if kind := data.declared_kind(column):
        return kind == "vector" and not data.is_text(column)
    named = data.buckets_of(column) or type_suffix(table.spelling(column)) in _OF_HEADERS
    return not named and holds_vectors(table, column)


def read_vectors(table: Table, column: str, data: DataSettings) -> Vectors | None:
    """The column's vectors, or None if it is of another kind."""
    if not is_vector(table, column, data):
        return None
    return VectorCodec.fit(table, column).decode(table, column)


def fit_field(
    table: Table,
    column: str,
    data: DataSettings,
    ordered: bool = False,
    earlier: FieldCodec | None = None,
) -> FieldCodec:
    """The kind that the settings name, the `earlier` run had, or the header names; else a guess.

    A few whole numbers look like codes, unless they are known to be `ordered`, as an outcome's
    are. Such a column is never a vector.
    """
    if data.is_text(column):
        return TextCodec(TextModel.find(data.text_model, data.root) if data.text_model else None)
    kind, separator = data.declared_kind(column), data.list_separator(column)
    if earlier and not (kind or (data.buckets_of(column) and earlier.kind == "numeric")):
        if earlier.kind != "numeric":
            return earlier
        kind = "numeric"
    if not ordered and kind != "numeric" and is_vector(table, column, data):
        return VectorCodec.fit(table, column)
    if not kind:
        kind, separator = _OF_HEADERS.get(type_suffix(table.spelling(column))), " "
        kind = None if kind == "numeric" and data.buckets_of(column) else kind
    if kind == "numeric":
        codec, numbers = NumberCodec.fit(table, column, data.decimal)
        finite(table, column, numbers)
        return codec
    if kind:
        return ListCodec(separator, brackets=True) if kind == "list" else _CATEGORY
    text = table.typed(column, as_fractions, np.nan)[0]
    if _any_matches(text, f"[|{LIST_MARK}]") or _are_bracketed(text):
        return ListCodec(brackets=True)
    named_id = re.search(r"(^|_)(id|code|zip)$", plain_name(column))
    named_id = named_id or re.search(r"[a-z]I[dD]$", column)
    if named_id or data.buckets_of(column) or _any_matches(text, r"^0\d|^\d{17,}$"):
        return _CATEGORY
    codec, numbers = NumberCodec.fit(table, column, data.decimal)
    good, bad = np.isfinite(numbers), np.isinf(numbers)
    quantity = _is_quantity(each_chunk(lambda part, kept: part[kept], numbers, good))
    if not bad.any():
        return codec if quantity or (ordered and good.any()) else _CATEGORY
    if quantity and bad.sum() <= good.sum() / 5:
        remedy = f"Mend it, or add 'data.categorical=[{column}]'."
        table.refuse(bad, column, f"in a column that otherwise holds numbers. {remedy}")
    return _CATEGORY


def _are_bracketed(text: pa.Array) -> bool:
    """Whether most cells are lists in brackets, and some can be nothing else, as [REC] can."""
    if not (opens := matches(text, OPENING)).any():
        return False
    if 2 * opens.sum() <= len(text) - by_value(is_missing, text).sum():
        return False
    lists, plain = 0, False
    sample = pc.unique(text.filter(opens & (opens.cumsum() <= 100 * _SAMPLE)))[:_SAMPLE]
    for cell in sample.to_pylist():
        try:
            values = parse_list(cell)
        except CutShortError:
            values = []
        numbers = values and all(re.fullmatch(PLAIN_NUMBER, value) for value in values)
        if numbers and any(float(value) % 1 for value in values or ()):  # a point or a range
            return False
        if values is not None:
            lists, plain = lists + 1, plain or values != [cell[1:-1]] or cell[1:-1].isdigit()
    return plain and 2 * lists > len(sample)


def _any_matches(text: pa.Array, pattern: str) -> bool:
    return any(matches(values, pattern).any() for values in each_chunk(pc.unique, text))


def _is_quantity(pieces: Iterable[np.ndarray]) -> bool:
    values = np.zeros(0)
    for piece in pieces:
        values = np.union1d(values, piece)
        if len(values) > _FEW or (values % 1 != 0).any():
            return True
    return False
