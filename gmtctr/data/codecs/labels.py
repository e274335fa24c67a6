"""Labels: 0 or 1, words for them, or numbers beside a threshold."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.codecs.numbers import Mark, NumberCodec
from gmtctr.io.cells import by_value, is_in
from gmtctr.io.table import Table

_WORDS = (("false", "f", "no", "n"), ("true", "t", "yes", "y"))


@dataclass(frozen=True)
class LabelCodec:
    numbers: NumberCodec
    threshold: float | None = None

    @classmethod
    def fit(cls, table: Table, column: str, threshold: float | None, decimal: Mark | None) -> Self:
        return cls(NumberCodec.fit(table, column, decimal)[0], threshold)

    def decode(self, table: Table, column: str) -> np.ndarray:
        numbers = self.numbers.parse(table, column)
        if self.threshold is not None:
            if not (fine := np.isfinite(numbers)).all():
                table.refuse(~fine, column, "but data.threshold needs a number in every row.")
            return (numbers >= self.threshold).view(np.int8)
        positive = numbers == 1
        if (bad := ~positive & (numbers != 0)).any():
            words = by_value(_of_words, table.text(column))
            positive, bad = positive | (words == 1), bad & (words < 0)
        if bad.any():
            remedy = "For a rating or a watch time, add data.threshold=N: from N up is a click."
            if not (np.isfinite(numbers) & bad).any():
                remedy = "Mend those rows, or leave them out with data.drop."
            table.refuse(bad, column, f"but a label must be 0 or 1. {remedy}")
        return positive.view(np.int8)


def _of_words(text: pa.Array) -> np.ndarray:
    said = [is_in(pc.utf8_lower(text), words) for words in _WORDS]
    return np.select(said, [0, 1], -1).astype(np.int8)
