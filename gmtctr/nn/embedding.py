"""The embedding layer that every neural model shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from gmtctr.data.fields import PADDING, Field
from gmtctr.settings import Settings


@dataclass(frozen=True)
class FieldValues:
    """The encoded fields of `n` rows or nodes."""

    categories: Tensor  # (n, categorical fields), integer codes
    lists: tuple[Tensor, ...]  # one (n, longest) of codes per list field, filled with PADDING
    numbers: Tensor  # (n, numeric fields)

    def __len__(self) -> int:
        return len(self.categories)


class EmbeddingSettings(Settings):
    dim: PositiveInt = 16
    init_std: PositiveFloat = 0.01


class FieldEmbedding(nn.Module):
    """One vector per field, from a single table. `fields` are in the order of `by_kind`."""

    offsets: Tensor

    def __init__(self, fields: Sequence[Field], settings: EmbeddingSettings) -> None:
        super().__init__()
        *offsets, rows = accumulate((field.size for field in fields), initial=0)
        self.register_buffer("offsets", torch.tensor(offsets, dtype=torch.long), persistent=False)
        self.table = nn.Parameter(torch.randn(rows, settings.dim) * settings.init_std)

    def forward(self, values: FieldValues) -> Tensor:
        """(n, fields, dim)"""
        counts = [values.categories.shape[1], len(values.lists), values.numbers.shape[1]]
        categorical, listed, numeric = self.offsets.split(counts)
        parts = [self._rows(values.categories + categorical)]
        for codes, offset in zip(values.lists, listed, strict=True):
            real = (codes != PADDING).unsqueeze(-1)
            total = (self._rows(codes.clamp(min=0) + offset) * real).sum(1, keepdim=True)
            parts.append(total / real.sum(1, keepdim=True).clamp(min=1))
        if len(numeric):
            parts.append(values.numbers.unsqueeze(-1) * self._rows(numeric))
        return torch.cat(parts, dim=1)

    def _rows(self, index: Tensor) -> Tensor:
        return functional.embedding(index, self.table)


class FieldLinear(nn.Module):
    """The first-order term: a bias, plus one scalar per value."""

    def __init__(self, fields: Sequence[Field]) -> None:
        super().__init__()
        self.weights = FieldEmbedding(fields, EmbeddingSettings(dim=1, init_std=1e-4))
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, values: FieldValues) -> Tensor:
        """(n,)"""
        return self.weights(values).sum((1, 2)) + self.bias
