"""The IDs of users, items and other nodes, which are text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.io.cells import LIST_MARK, are_words, holds, is_in, matches
from gmtctr.io.chunks import each_chunk, in_chunks
from gmtctr.io.table import Table

_INTEGER, _FLOAT = r"^(-?\d+)$", r"^(-?\d+)\.0$"  # pandas writes 7 as 7.0 beside an empty value
_DECIMAL = r"^(-?\d+)\.0+$"  # and a column of decimals has any number of zeros
_PLAIN = re.compile(r"[\w:/-]{1,200}", re.ASCII)


@dataclass(frozen=True)
class IdCodec:
    anonymous: tuple[str, ...] = ()
    seven: Literal["7", "7.0", "both"] = "7"  # how the training files spell a whole number
    decimals: bool = False  # whether 7.000 is that number too; not in earlier data sets

    @classmethod
    def fit(cls, known: pa.Array, anonymous: tuple[str, ...]) -> Self:
        """`known` are all the IDs of a node type, from `read_training_ids`."""
        whole = known.filter(pc.match_substring(known, ".0"))
        floats = matches(whole, _FLOAT)
        decimals = not (matches(whole, _DECIMAL) & ~floats).any()
        if not floats.any():
            return cls(anonymous, "7", decimals)
        return cls(anonymous, "both" if matches(known, _INTEGER).any() else "7.0", decimals)

    def decode(self, table: Table, column: str) -> pa.Array:
        """The IDs as the training files spell them, and empty for the anonymous."""
        ids = given = _checked(table, column)
        if self.seven != "both" and holds(pc.match_substring(given, ".0")).any():
            ids = _respelt(ids, _DECIMAL if self.decimals else _FLOAT, r"\1")
        if self.seven == "7.0":
            ids = _respelt(ids, _INTEGER, r"\1.0")
        return _without(self.anonymous, given, ids)

    def plain(self, cells: Sequence[object]) -> list[str] | None:
        """What `decode` gives for these cells, if it surely leaves their text as it is."""
        if self.seven == "7.0" or not {*map(type, cells)} <= {str, int}:
            return None
        with suppress(ValueError):  # Python refuses to spell an endless number.
            ids = list(map(str, cells))
            if all(map(_PLAIN.fullmatch, ids)) and not {*self.anonymous}.intersection(ids):
                return ids
        return None


def _respelt(ids: pa.Array, pattern: str, spelling: str) -> pa.Array:
    return in_chunks(lambda part: pc.replace_substring_regex(part, pattern, spelling), ids)


def read_training_ids(table: Table, column: str, anonymous: tuple[str, ...]) -> pa.Array:
    """The IDs of training files. 7.0 is read as 7 in each file that has only IDs of that form."""
    ids = _checked(table, column)
    others = ~matches(ids, f"{_DECIMAL}|^$")
    if others.all():
        return _without(anonymous, ids, ids)
    positions, floats = table.positions, np.ones(len(table.origins), bool)
    for files in each_chunk(lambda at, other: table.origin_of(at[other]), positions, others):
        floats[files] = False

    def whole(given: pa.Array, at: np.ndarray) -> pa.Array:
        return pc.if_else(floats[table.origin_of(at)], _respelt(given, _DECIMAL, r"\1"), given)

    return _without(anonymous, ids, in_chunks(whole, ids, positions))


def _checked(table: Table, column: str) -> pa.Array:
    ids = table.text(column)
    if all(each_chunk(are_words, ids)):
        return ids
    if (bad := matches(ids, rf"^\d(\.\d+)?[eE]\+\d+$|{LIST_MARK}")).any():
        if (several := matches(ids, LIST_MARK)).any():
            table.refuse(several, column, "a list where one ID is needed.")
        remedy = "Export the column as text or integers."
        table.refuse(bad, column, f"an ID that has lost digits as a float. {remedy}")
    return ids


def _without(anonymous: tuple[str, ...], given: pa.Array, ids: pa.Array) -> pa.Array:
    def emptied(raw: pa.Array, read: pa.Array) -> pa.Array:
        return pc.if_else(is_in(raw, anonymous) | is_in(read, anonymous), "", read)

    return in_chunks(emptied, given, ids) if anonymous else ids
