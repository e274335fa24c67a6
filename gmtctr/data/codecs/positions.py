"""Positions on a page, as slots from 0."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gmtctr.data.codecs.numbers import Mark, NumberCodec
from gmtctr.io.chunks import in_chunks, spans
from gmtctr.io.table import Table

POSITIONS = 128  # later slots count as the last of these
NO_POSITION = -1


@dataclass(frozen=True)
class PositionCodec:
    """A position's slot is its rank, so positions may count from 0, from 1, or in any steps."""

    numbers: NumberCodec
    known: tuple[float, ...]  # the lowest positions of the training rows, ascending

    @classmethod
    def fit(cls, table: Table, column: str, train: np.ndarray, decimal: Mark | None) -> Self:
        codec, numbers = NumberCodec.fit(table, column, decimal)
        known = np.zeros(0)
        for span in spans(len(numbers)):
            found = numbers[span][train[span] & np.isfinite(numbers[span])]
            known = np.union1d(known, found)[:POSITIONS]
        return cls(codec, tuple(known.tolist()))

    def decode(self, table: Table, column: str) -> np.ndarray:
        def slots(part: np.ndarray) -> np.ndarray:
            slot = np.maximum(np.searchsorted(self.known, part, side="right") - 1, 0)
            return np.where(np.isnan(part), NO_POSITION, slot).astype(np.int16)

        numbers = self.numbers.decode(table, column)
        if (bad := numbers < 0).any():
            remedy = "Leave it empty where it is not known."
            table.refuse(bad, column, f"but data.position cannot be negative. {remedy}")
        return in_chunks(slots, numbers)
