"""Gathers stored fields into tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from gmtctr.data.arrays import FieldArrays
from gmtctr.data.fields import Field
from gmtctr.nn.embedding import FieldValues


@dataclass(frozen=True)
class IdDropout:
    """Replaces codes by UNKNOWN at random, which trains the row that newcomers will get."""

    random: np.random.Generator
    ids: float
    values: float

    def apply(self, codes: np.ndarray, fields: Sequence[Field]) -> None:
        rates = [self.ids if f.is_id else self.values for f in fields[: codes.shape[1]]]
        kept = self.random.random(codes.shape, np.float32) >= np.array(rates, np.float32)
        codes *= kept  # UNKNOWN is 0, and this is quicker than assigning through a mask


def gather(
    parts: Sequence[tuple[FieldArrays, np.ndarray]],
    fields: Sequence[Field],
    dropout: IdDropout | None,
) -> FieldValues:
    """The given rows of each part, side by side. `fields` describes the result."""
    categories = _side_by_side([values.categories.take(rows, axis=0) for values, rows in parts])
    numbers = _side_by_side([values.numbers.take(rows, axis=0) for values, rows in parts])
    if dropout:
        dropout.apply(categories, fields)
    return FieldValues(
        _as_long(categories),
        tuple(_as_long(r.padded(rows)) for values, rows in parts for r in values.lists),
        torch.from_numpy(numbers),
        tuple(
            torch.from_numpy(column.take(rows, axis=0))
            for values, rows in parts
            for column in values.vectors
        ),
    )


def _side_by_side(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=1)


def _as_long(codes: np.ndarray) -> torch.Tensor:
    """NumPy converts them, since PyTorch would start a team of threads for each loader thread."""
    return torch.from_numpy(codes.astype(np.int64))
