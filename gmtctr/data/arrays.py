"""Encoded fields, in the form in which they are stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from gmtctr.data.fields import PADDING
from gmtctr.io.chunks import each_chunk, end_to_end, in_chunks, joined, running_sums, taken


@dataclass(frozen=True)
class Ragged:
    """Lists of codes, end to end."""

    offsets: np.ndarray
    codes: np.ndarray

    def padded(self, rows: np.ndarray) -> np.ndarray:
        """(rows, the longest of their lists)"""
        start, end = self.offsets[rows, None], self.offsets[rows + 1, None]
        at = start + np.arange((end - start).max(initial=0))
        return np.where(at < end, self.codes.take(at, mode="clip"), PADDING)

    def take(self, rows: np.ndarray) -> Self:
        def sizes_of(at: np.ndarray) -> np.ndarray:
            return self.offsets[at + 1] - self.offsets[at]

        def codes_of(at: np.ndarray) -> np.ndarray:
            sizes = sizes_of(at)
            shift = np.repeat(self.offsets[at] - (sizes.cumsum() - sizes), sizes)
            return self.codes[np.arange(len(shift)) + shift]

        ends = joined(running_sums(each_chunk(sizes_of, rows)))
        return type(self)(end_to_end(np.zeros(1, np.int64), ends), in_chunks(codes_of, rows))

    def followed_by(self, other: Self) -> Self:
        ends = in_chunks(lambda part: part + self.offsets[-1], other.offsets[1:])
        return type(self)(end_to_end(self.offsets, ends), end_to_end(self.codes, other.codes))


@dataclass(frozen=True)
class FieldArrays:
    categories: np.ndarray  # (n, categorical fields) int32
    lists: tuple[Ragged, ...]
    numbers: np.ndarray  # (n, numeric fields) float32
    vectors: tuple[np.ndarray, ...] = ()  # each (n, width) float32; zeros stand for no vector

    def named(self, prefix: str) -> dict[str, np.ndarray]:
        arrays = {f"{prefix}categories": self.categories, f"{prefix}numbers": self.numbers}
        for k, ragged in enumerate(self.lists):
            arrays |= {f"{prefix}offsets{k}": ragged.offsets, f"{prefix}codes{k}": ragged.codes}
        return arrays | {f"{prefix}vectors{k}": column for k, column in enumerate(self.vectors)}

    @classmethod
    def from_named(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> Self:
        count = sum(name.startswith(f"{prefix}offsets") for name in arrays)
        lists = [
            Ragged(arrays[f"{prefix}offsets{k}"], arrays[f"{prefix}codes{k}"]) for k in range(count)
        ]
        count = sum(name.startswith(f"{prefix}vectors") for name in arrays)
        vectors = tuple(arrays[f"{prefix}vectors{k}"] for k in range(count))
        return cls(arrays[f"{prefix}categories"], tuple(lists), arrays[f"{prefix}numbers"], vectors)

    def take(self, rows: np.ndarray) -> Self:
        lists = tuple(ragged.take(rows) for ragged in self.lists)
        vectors = tuple(taken(column, rows) for column in self.vectors)
        return type(self)(taken(self.categories, rows), lists, taken(self.numbers, rows), vectors)

    def followed_by(self, other: Self) -> Self:
        return type(self)(
            end_to_end(self.categories, other.categories),
            tuple(a.followed_by(b) for a, b in zip(self.lists, other.lists, strict=True)),
            end_to_end(self.numbers, other.numbers),
            tuple(end_to_end(a, b) for a, b in zip(self.vectors, other.vectors, strict=True)),
        )
