"""Dense vectors: typed lists of numbers, or such lists as text."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Literal, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.codecs.brackets import OPENING
from gmtctr.data.codecs.numbers import is_missing
from gmtctr.data.content.columns import Pieces, Vectors, hash_vectors
from gmtctr.errors import InputError
from gmtctr.io.cells import LIST_MARK, PLAIN_NUMBER, TEXT, as_text, holds, is_empty, matches
from gmtctr.io.table import Table

MAX_LENGTH = 8192
_EMBEDDING = 8  # numbers; a shorter list may as well be some counts, prices or sizes
_SAMPLE = 200  # the first cells that are not empty decide the kind and the length
# What tools print around and between the numbers, as in array([np.float32(0.5)], dtype=float32).
_OPTION = r"(?:dtype|device|grad_fn|requires_grad)=[\w.:'<>]+"
_WRAPPING = rf"{_OPTION}|[A-Za-z][\w.]*\(|[][(){{}},;|\"'{LIST_MARK}]"
_OPENING = rf"^(?:{OPENING[1:]}|tensor\()"
_NUMBERS = rf"^(?:{_OPENING[1:]}[^\d]*?)?[-+]?\.?\d"  # how the text of a list of numbers starts
_ZEROS = rf"^[^1-9]*(?:0\W+){{{_EMBEDDING - 1}}}0[^1-9]*$"
_SPARSE = r"^(?:SparseVector)?\(\d+, ?[\[{]"  # Spark's (length, [places], [numbers])
_OTHER_MARK = rf"\d(?:\s*[;|{LIST_MARK}]\s*|\s+)[-+]?\d"  # not a comma, between two numbers
_PAIR = r"\([^,]*,[^,]*$|\[[^,]*,[^,]*\)$"  # a point, or a range such as pandas.cut writes


@dataclass(frozen=True)
class VectorCodec:
    length: int
    kind: Literal["vector"] = "vector"

    @classmethod
    def fit(cls, table: Table, column: str) -> Self:
        if not (sample := first_cells(table, column, zeros=True)):
            raise InputError(
                f"{table.label}: column '{column}' has no vector in any row. Fill it, or take it "
                "out of data.vectors."
            )
        length = Counter(map(len, _parsed(pa.array(sample, TEXT)))).most_common(1)[0][0]
        if length > MAX_LENGTH:
            raise InputError(
                f"{table.label}: column '{column}' has vectors of {length:,} numbers, and the "
                f"limit is {MAX_LENGTH:,}. Reduce them first."
            )
        return cls(length)

    def decode(self, table: Table, column: str) -> Vectors:
        whole = replace(table, picked=None)
        in_view, hashes = np.zeros(len(whole), bool), np.zeros(len(whole) + 1, np.uint64)
        in_view[table.positions] = True
        for rows, matrix in self._pieces(whole, column, in_view):
            hashes[rows] = hash_vectors(matrix)
        return Vectors(self.length, partial(self._read, whole, column), table.positions, hashes)

    def _read(self, table: Table, column: str, wanted: np.ndarray) -> Pieces:
        return (matrix for _, matrix in self._pieces(table, column, wanted))

    def _pieces(
        self, table: Table, column: str, wanted: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The `wanted` rows that have a vector, and their vectors."""

        def refuse(row: int, problem: str) -> NoReturn:
            raise InputError(f"{table.where(int(row))}: column '{column}' has {problem}")

        end = 0
        for cells in table.pieces(column):
            start, end = end, end + len(cells)
            if not len(at := np.flatnonzero(wanted[start:end])):
                continue
            lists = cells.viewed(_parsed)
            lists = lists if len(at) == len(lists) else lists.take(at)
            sizes = lists.value_lengths().fill_null(0).to_numpy()
            numbers = lists.flatten().to_numpy(zero_copy_only=False)
            if not (sound := np.isfinite(numbers)).all():
                refuse(
                    start + at[np.searchsorted(np.cumsum(sizes), sound.argmin(), side="right")],
                    "a vector with NaN, infinity or something that is not a number. Write a vector "
                    "as a dense list of numbers, and leave a missing one empty. If it was cut "
                    "short with '...', export it as Parquet.",
                )
            if len(other := np.flatnonzero((sizes != self.length) & (sizes > 0))):
                refuse(
                    start + at[other[0]],
                    f"a vector of {sizes[other[0]]:,} numbers, where the others have "
                    f"{self.length:,}. Give them all one length. If they are lists of categories, "
                    f"add {lists_setting(column)}.",
                )
            # Adding 0 turns -0.0 into 0.0, which text does not always tell apart.
            rows, matrix = start + at[sizes > 0], numbers.reshape(-1, self.length) + np.float32(0)
            if self.length >= _EMBEDDING and not (filled := matrix.any(axis=1)).all():
                rows, matrix = rows[filled], matrix[filled]  # zeros stand in for a missing one
            yield rows, matrix


def holds_vectors(table: Table, column: str) -> bool:
    """Whether a column's cells are typed or bracketed lists of numbers, not all of them whole.

    Lists of many lengths, such as shoe sizes or past prices, are categories.
    """
    sample = first_cells(table, column)
    listed = [cell for cell in sample if LIST_MARK in cell or re.match(_OPENING, cell)]
    length, fractions = _shape([cell for cell in listed if not re.match(_PAIR, cell)], len(sample))
    return length > 1 and fractions


def may_be_vectors(cells: list[str], whole: bool = False) -> bool:
    """Whether cells are long lists of numbers, in any form that a named column may have.

    Unless `whole` numbers will do, some must have fractions.
    """
    length, fractions = _shape(cells, len(cells))
    return length >= _EMBEDDING and (fractions or whole)


def _shape(cells: list[str], total: int) -> tuple[int, bool]:
    """The usual length of the lists of numbers, or 0 if there is none; and if they have fractions.

    They must be most of `total` cells. Long lists of two lengths are two models' embeddings.
    """
    if 2 * len(listed := [cell for cell in cells if re.match(_NUMBERS, cell)]) <= total:
        return 0, False
    lists = _parsed(pa.array(listed, TEXT))
    numbers = lists.flatten().to_numpy(zero_copy_only=False)
    sound = numbers[np.isfinite(numbers)]
    length, count = Counter(map(len, lists)).most_common(1)[0]
    regular = count >= (0.8 if length < _EMBEDDING else 0.5) * len(listed)
    return length if regular and 2 * len(sound) > len(numbers) else 0, bool((sound % 1).any())


def lists_setting(column: str) -> str:
    """The argument that has a column read as lists of categories."""
    return shlex.quote(f"data.lists.{column}=|")


def first_cells(table: Table, column: str, zeros: bool = False) -> list[str]:
    """The text of the first cells that are not empty. Rows that were added live have no say.

    Without `zeros`, long lists that have nothing else count as empty.
    """

    def filled() -> Iterator[str]:
        left = sum(origin.rows for origin in table.origins if not origin.added)
        for cells in table.pieces(column):
            if (left := left - len(cells)) < 0:
                return
            rows = np.flatnonzero(cells.viewed(_may_have_value))
            for start in range(0, len(rows), _SAMPLE):
                text = cells.take(rows[start : start + _SAMPLE]).viewed(_text)
                empty = is_missing(text) | matches(text, r"^\W*$")
                if not zeros:
                    empty |= matches(text, _ZEROS)
                yield from text.filter(~empty).to_pylist()

    return list(islice(filled(), _SAMPLE))


def _may_have_value(cells: pa.Array) -> np.ndarray:
    if pa.types.is_list(cells.type):
        return cells.value_lengths().fill_null(0).to_numpy() > 0
    return cells.is_valid().to_numpy(zero_copy_only=False)


def _text(cells: pa.Array) -> pa.Array:
    """As `as_text`, but an empty value within a list stays in its place."""
    if pa.types.is_floating(cells.type):
        return cells.cast(TEXT).fill_null("")
    if not pa.types.is_list(cells.type):
        return as_text(cells)
    values = _text(cells.values)
    values = pc.if_else(is_empty(values), pa.scalar("nan", TEXT), values)
    return as_text(pa.ListArray.from_arrays(cells.offsets, values))


def _with_decimal_points(text: pa.Array) -> pa.Array:
    """Where another mark separates the numbers, as in `0,5;0,25`, a comma is a decimal mark."""
    commas = ~holds(pc.match_substring(text, "."))
    if commas.any() and (commas := commas & matches(text, _OTHER_MARK)).any():
        return pc.if_else(commas, pc.replace_substring_regex(text, r"(\d),(\d)", r"\1.\2"), text)
    return text


def _parsed(cells: pa.Array) -> pa.Array:
    """Lists of float32, in which whatever is not a number is null. A missing vector is empty."""
    if not (pa.types.is_list(cells.type) and pa.types.is_floating(cells.type.value_type)):
        text = _with_decimal_points(_text(cells))
        text = pc.if_else(matches(text, _SPARSE), "sparse", text)
        text = pc.replace_substring_regex(pc.if_else(is_missing(text), "", text), _WRAPPING, " ")
        text = pc.ascii_trim_whitespace(text)
        words = pc.ascii_split_whitespace(pc.if_else(is_empty(text), None, text))
        numbers = pc.if_else(matches(words.values, PLAIN_NUMBER), words.values, None)
        cells = pa.ListArray.from_arrays(words.offsets, numbers.cast(pa.float64()))
    return cells.cast(pa.large_list(pa.float32()), safe=False)
