"""Categories, and lists of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.codecs.brackets import OPENING, CutShortError, parse_list
from gmtctr.io.cells import (
    HIVE_NULL,
    LIST_MARK,
    TEXT,
    are_digits,
    are_words,
    as_text,
    by_value,
    is_empty,
    is_in,
    matches,
)
from gmtctr.io.chunks import each_chunk
from gmtctr.io.table import Table

MAX_LIST = 1000  # values in one cell
_FEW = 200  # cells
_CUT = " "  # stands for a list that was cut short; no trimmed cell equals it


def _is_plain(value: str) -> bool:
    """Whether it surely has one spelling. For a request's few cells, this is quicker than Arrow."""
    return value.isascii() and value.isalnum() and value.lower() not in ("true", "false")


@dataclass(frozen=True)
class CategoryCodec:
    kind: Literal["categorical"] = "categorical"
    hive: bool = False  # whether Hive's name for null is an empty value; not in earlier data sets

    def decode(self, table: Table, column: str) -> pa.Array:
        text = table.text(column)
        if len(text) <= _FEW and all(map(_is_plain, set(text.to_pylist()))):
            return text
        return text if all(each_chunk(are_digits, text)) else by_value(self._normalised, text)

    def _normalised(self, text: pa.Array) -> pa.Array:
        return spell_once(pc.if_else(is_in(text, [HIVE_NULL]), "", text) if self.hive else text)


@dataclass(frozen=True)
class ListCodec:
    separator: str = "|"
    kind: Literal["list"] = "list"
    brackets: bool = False  # whether ['a', 'b'] and the like are lists; not in earlier data sets

    def decode(self, table: Table, column: str) -> pa.Array:
        text = table.text(column)
        if self.brackets and matches(text, OPENING).any():
            text = by_value(_unbracketed, text)
            if (cut := is_in(text, [_CUT])).any():
                remedy = "Export the table as Parquet or JSON Lines, which keep whole lists."
                table.refuse(cut, column, f"a list that has been cut short. {remedy}")
        if (pc.max(pc.binary_length(text)).as_py() or 0) >= MAX_LIST:
            long = by_value(lambda t: self._split(t).value_lengths().to_numpy() > MAX_LIST, text)
            if long.any():
                problem = f"a list of more than {MAX_LIST:,} values, which is the limit."
                table.refuse(long, column, problem)
        return by_value(self._lists, text)

    def _split(self, text: pa.Array) -> pa.Array:
        return pc.split_pattern(pc.replace_substring(text, self.separator, LIST_MARK), LIST_MARK)

    def _lists(self, text: pa.Array) -> pa.Array:
        cells = self._split(text)
        values = spell_once(pc.utf8_trim_whitespace(cells.flatten()))
        filled = ~is_empty(values)
        offsets = np.concatenate([[0], np.cumsum(filled)])[cells.offsets.to_numpy()]
        return pa.LargeListArray.from_arrays(offsets, values.filter(filled))


def _unbracketed(text: pa.Array) -> pa.Array:
    """Each list in brackets with the text that it would have had as a typed list."""
    cells, cut = text.to_pylist(), np.zeros(len(text), bool)
    for row, cell in enumerate(cells):
        try:
            if LIST_MARK not in cell and (values := parse_list(cell)) is not None:
                cells[row] = LIST_MARK.join(values)
        except CutShortError:
            cut[row] = True
    return pc.if_else(cut, pa.scalar(_CUT, TEXT), as_text(pa.array(cells, TEXT)))


def among(table: Table, column: str, values: Sequence[str]) -> np.ndarray:
    """A mask of the rows whose category is one of `values`."""
    spelt = spell_once(pa.array(values, TEXT)).to_pylist()
    return by_value(lambda text: is_in(spell_once(text), spelt), table.text(column))


def spell_once(text: pa.Array) -> pa.Array:
    """One spelling for a category that tools write in several: 9.0 and 9, TRUE and true."""
    if not are_words(text):
        text = pc.replace_substring_regex(text, r"^(-?\d+)[.,](00?|0{4,})$", r"\1")  # not 9,000
    lower = pc.utf8_lower(text)
    return pc.if_else(is_in(lower, ("true", "false")), lower, text)
