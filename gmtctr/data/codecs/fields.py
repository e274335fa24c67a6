"""The codecs that a model's fields can have, and the guess at which one a column needs."""

import re
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.codecs.categories import CategoryCodec, ListCodec
from gmtctr.data.codecs.numbers import NumberCodec, finite
from gmtctr.data.schema import DataSettings
from gmtctr.io.cells import LIST_MARK, as_fractions, matches
from gmtctr.io.chunks import each_chunk
from gmtctr.io.names import plain_name
from gmtctr.io.table import Table

FieldCodec: TypeAlias = CategoryCodec | ListCodec | NumberCodec
Column: TypeAlias = pa.Array | np.ndarray  # text, lists of text, or float64 with NaN for missing

_FEW = 20  # whole numbers with no more distinct values than this are categories


def fit_field(table: Table, column: str, data: DataSettings, ordered: bool = False) -> FieldCodec:
    """The kind that the settings name; else a list if it has `|`, or numbers that are no codes.

    A few whole numbers look like codes, unless they are known to be `ordered`.
    """
    if kind := data.declared_kind(column):
        if kind != "numeric":
            return ListCodec(data.list_separator(column)) if kind == "list" else CategoryCodec()
        codec, numbers = NumberCodec.fit(table, column, data.decimal)
        finite(table, column, numbers)
        return codec
    text = table.typed(column, as_fractions, np.nan)[0]
    if _any_matches(text, f"[|{LIST_MARK}]"):
        return ListCodec()
    named_id = re.search(r"(^|_)(id|code|zip)$", plain_name(column))
    named_id = named_id or re.search(r"[a-z]I[dD]$", column)
    if named_id or data.buckets_of(column) or _any_matches(text, r"^0\d|^\d{17,}$"):
        return CategoryCodec()
    codec, numbers = NumberCodec.fit(table, column, data.decimal)
    good, bad = np.isfinite(numbers), np.isinf(numbers)
    quantity = _is_quantity(each_chunk(lambda part, kept: part[kept], numbers, good))
    if not bad.any():
        return codec if quantity or (ordered and good.any()) else CategoryCodec()
    if quantity and bad.sum() <= good.sum() / 5:
        remedy = f"Mend it, or add 'data.categorical=[{column}]'."
        table.refuse(bad, column, f"in a column that otherwise holds numbers. {remedy}")
    return CategoryCodec()


def _any_matches(text: pa.Array, pattern: str) -> bool:
    return any(matches(values, pattern).any() for values in each_chunk(pc.unique, text))


def _is_quantity(pieces: Iterable[np.ndarray]) -> bool:
    values = np.zeros(0)
    for piece in pieces:
        values = np.union1d(values, piece)
        if len(values) > _FEW or (values % 1 != 0).any():
            return True
    return False
