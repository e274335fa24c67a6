"""Gathers stored fields into tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from gmtctr.data.arrays import FieldArrays
from gmtctr.data.fields import UNKNOWN, Field
from gmtctr.nn.embedding import FieldValues


@dataclass(frozen=True)
class IdDropout:
    """Replaces codes by UNKNOWN at random, which trains the row that newcomers will get."""

    random: np.random.Generator
    ids: float
    values: float

    def apply(self, codes: np.ndarray, fields: Sequence[Field]) -> None:
        rates = [self.ids if f.is_id else self.values for f in fields[: codes.shape[1]]]
        codes[self.random.random(codes.shape, np.float32) < np.array(rates, np.float32)] = UNKNOWN


def gather(
    parts: Sequence[tuple[FieldArrays, np.ndarray]],
    fields: Sequence[Field],
    dropout: IdDropout | None,
) -> FieldValues:
    """The given rows of each part, side by side. `fields` describes the result."""
    categories = np.hstack([values.categories.take(rows, axis=0) for values, rows in parts])
    if dropout:
        dropout.apply(categories, fields)
    return FieldValues(
        torch.from_numpy(categories).long(),
        tuple(
            torch.from_numpy(r.padded(rows)).long() for values, rows in parts for r in values.lists
        ),
        torch.from_numpy(np.hstack([values.numbers.take(rows, axis=0) for values, rows in parts])),
        tuple(
            torch.from_numpy(own.take(rows, axis=0))
            for values, rows in parts
            for own in values.vectors
        ),
    )
