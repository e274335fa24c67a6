"""Text and vector columns as they have been read, before they are reduced."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa

from gmtctr.io.cells import TEXT, is_empty
from gmtctr.io.chunks import joined, taken

Pieces = Iterator[np.ndarray]  # matrices with a line for each vector


@dataclass(frozen=True)
class Vectors:
    """A column that stays in its table and is read a piece at a time, since it may exceed memory.

    It may have other rows than that table: `source` gives the table's row for each, or -1.
    """

    length: int
    read: Callable[[np.ndarray], Pieces]  # the vectors of the table's rows in a mask
    source: np.ndarray
    hashes: np.ndarray  # per row of the table, and one for -1. It is 0 where there is no vector

    @property
    def present(self) -> np.ndarray:
        return taken(self.hashes != 0, self.source)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, source=self.source[rows])

    def with_blank(self) -> Self:
        return replace(self, source=np.append(self.source, -1))

    def mapped(self, function: Callable[[np.ndarray], np.ndarray], width: int) -> np.ndarray:
        """(rows, width): the function of each vector, and zeros where there is none."""
        wanted = np.zeros(len(self.hashes), bool)
        wanted[self.source] = True
        wanted &= self.hashes != 0
        pieces = map(function, self.read(wanted[:-1])) if wanted.any() else ()
        found = joined(chain([np.zeros((1, width), np.float32)], pieces))
        return taken(found, taken(np.cumsum(wanted) * wanted, self.source))

    def matrix(self) -> np.ndarray:
        return self.mapped(lambda piece: piece, self.length)


@dataclass(frozen=True)
class Texts:
    text: pa.Array
    embed: Callable[[list[str]], Pieces] | None = None  # a text model; without one, n-grams count

    @property
    def present(self) -> np.ndarray:
        return ~is_empty(self.text)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, text=taken(self.text, rows))

    def with_blank(self) -> Self:
        return replace(self, text=pa.concat_arrays([self.text, pa.array([""], TEXT)]))


Content = Vectors | Texts


def hash_vectors(matrix: np.ndarray) -> np.ndarray:
    """A number for each line, never 0, that only equal lines share."""
    factors = np.random.default_rng(0).integers(2**64, size=matrix.shape[1], dtype=np.uint64)
    return (matrix.view(np.uint32) @ (factors | np.uint64(1))) | np.uint64(1 << 63)
