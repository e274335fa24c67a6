"""Encoded fields, in the form in which they are stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from gmtctr.data.fields import PADDING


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
        sizes = self.offsets[rows + 1] - self.offsets[rows]
        offsets = np.r_[0, sizes.cumsum()]
        shift = np.repeat(self.offsets[rows] - offsets[:-1], sizes)
        return type(self)(offsets, self.codes[np.arange(offsets[-1]) + shift])


@dataclass(frozen=True)
class FieldArrays:
    categories: np.ndarray  # (n, categorical fields) int32
    lists: tuple[Ragged, ...]
    numbers: np.ndarray  # (n, numeric fields) float32

    def named(self, prefix: str) -> dict[str, np.ndarray]:
        arrays = {f"{prefix}categories": self.categories, f"{prefix}numbers": self.numbers}
        for k, ragged in enumerate(self.lists):
            arrays |= {f"{prefix}offsets{k}": ragged.offsets, f"{prefix}codes{k}": ragged.codes}
        return arrays

    @classmethod
    def from_named(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> Self:
        count = sum(name.startswith(f"{prefix}offsets") for name in arrays)
        lists = [
            Ragged(arrays[f"{prefix}offsets{k}"], arrays[f"{prefix}codes{k}"]) for k in range(count)
        ]
        return cls(arrays[f"{prefix}categories"], tuple(lists), arrays[f"{prefix}numbers"])

    def take(self, rows: np.ndarray) -> Self:
        lists = tuple(ragged.take(rows) for ragged in self.lists)
        return type(self)(self.categories[rows], lists, self.numbers[rows])

    def followed_by(self, other: Self) -> Self:
        lists = [
            Ragged(np.r_[a.offsets, b.offsets[1:] + a.offsets[-1]], np.r_[a.codes, b.codes])
            for a, b in zip(self.lists, other.lists, strict=True)
        ]
        return type(self)(
            np.r_[self.categories, other.categories],
            tuple(lists),
            np.r_[self.numbers, other.numbers],
        )
