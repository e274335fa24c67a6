"""Categories, and lists of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.io.cells import LIST_MARK, TEXT, by_value, is_empty, is_in
from gmtctr.io.table import Table

MAX_LIST = 1000  # values in one cell


@dataclass(frozen=True)
class CategoryCodec:
    kind: Literal["categorical"] = "categorical"

    def decode(self, table: Table, column: str) -> pa.Array:
        return by_value(spell_once, table.text(column))


@dataclass(frozen=True)
class ListCodec:
    separator: str = "|"
    kind: Literal["list"] = "list"

    def decode(self, table: Table, column: str) -> pa.Array:
        text = table.text(column)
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


def among(table: Table, column: str, values: Sequence[str]) -> np.ndarray:
    """A mask of the rows whose category is one of `values`."""
    spelt = spell_once(pa.array(values, TEXT)).to_pylist()
    return by_value(lambda text: is_in(spell_once(text), spelt), table.text(column))


def spell_once(text: pa.Array) -> pa.Array:
    """One spelling for a category that tools write in several: 9.0 and 9, TRUE and true."""
    text = pc.replace_substring_regex(text, r"^(-?\d+)[.,](00?|0{4,})$", r"\1")  # not 9,000
    lower = pc.utf8_lower(text)
    return pc.if_else(is_in(lower, ("true", "false")), lower, text)
