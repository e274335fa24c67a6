"""Text and vector columns as they have been read, before they are reduced."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa

from gmtctr.data.fields import Field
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

    @classmethod
    def of(cls, cells: Sequence[Sequence[float] | None]) -> Self:
        matrix = np.array([cell for cell in cells if cell], np.float32, ndmin=2)
        source = np.where(present := [bool(cell) for cell in cells], np.cumsum(present) - 1, -1)
        hashes = np.append(hash_vectors(matrix), np.uint64(0))
        return cls(matrix.shape[1], lambda rows: iter([matrix[rows]]), source, hashes)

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

    def cells(self) -> list[Any]:
        lines = zip(self.matrix().tolist(), self.present, strict=True)
        return [line if present else None for line, present in lines]


@dataclass(frozen=True)
class Texts:
    text: pa.Array
    embed: Callable[[list[str]], Pieces] | None = None  # a text model; without one, n-grams count

    @classmethod
    def of(cls, cells: Sequence[Any]) -> Self:
        """The cells hold any model's vectors, so the model itself is not needed."""
        known = {cell["text"]: cell["vector"] for cell in cells if isinstance(cell, dict)}
        text = [cell["text"] if isinstance(cell, dict) else cell or "" for cell in cells]

        def embed(texts: list[str]) -> Pieces:
            yield np.array([known[own] for own in texts], np.float32)

        return cls(pa.array(text, TEXT), embed if known else None)

    @property
    def present(self) -> np.ndarray:
        return ~is_empty(self.text)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, text=taken(self.text, rows))

    def with_blank(self) -> Self:
        return replace(self, text=pa.concat_arrays([self.text, pa.array([""], TEXT)]))

    def cells(self) -> list[Any]:
        texts = self.text.to_pylist()
        if self.embed is None or not (filled := list(dict.fromkeys(filter(None, texts)))):
            return texts
        known = dict(zip(filled, np.vstack([*self.embed(filled)]).tolist(), strict=True))
        return [text and {"text": text, "vector": known[text]} for text in texts]


Content = Vectors | Texts


def content_of(field: Field, cells: Sequence[Any]) -> Content:
    """The column of some plain values, which are what its `cells` method gives, or None."""
    return Texts.of(cells) if field.is_text else Vectors.of(cells)


def hash_vectors(matrix: np.ndarray) -> np.ndarray:
    """A number for each line, never 0, that only equal lines share."""
    factors = np.random.default_rng(0).integers(2**64, size=matrix.shape[1], dtype=np.uint64)
    return (matrix.view(np.uint32) @ (factors | np.uint64(1))) | np.uint64(1 << 63)
