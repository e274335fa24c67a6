"""The embedding layer that every neural model shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from gmtctr.data.fields import NUMERIC_BOUND, PADDING, Field
from gmtctr.nn.fused_inputs import embed_fields
from gmtctr.nn.kernels.arrays import fits
from gmtctr.settings import Settings

AUTODIS_SKIP = 0.1  # α, the weight of the skip connection around AutoDis's second layer


@dataclass(frozen=True)
class FieldValues:
    """The encoded fields of `n` rows or nodes."""

    categories: Tensor  # (n, categorical fields), integer codes
    lists: tuple[Tensor, ...]  # one (n, longest) of codes per list field, filled with PADDING
    numbers: Tensor  # (n, numeric fields)
    vectors: tuple[Tensor, ...] = ()  # one (n, width) per text or vector field

    def __len__(self) -> int:
        return len(self.categories)

    def take(self, rows: Tensor) -> "FieldValues":
        def of(values: Tensor) -> Tensor:
            return values.index_select(0, rows)

        lists, vectors = tuple(map(of, self.lists)), tuple(map(of, self.vectors))
        return FieldValues(of(self.categories), lists, of(self.numbers), vectors)


class EmbeddingSettings(Settings):
    dim: PositiveInt = 16  # the width of each field's vector
    init_std: PositiveFloat = 0.01  # the standard deviation of their first values
    numeric: Literal["linear", "buckets", "autodis"] = "linear"  # how a number is embedded
    buckets: PositiveInt = 20  # table rows per numeric field, for `buckets` and `autodis`
    temperature: PositiveFloat = 1.0  # of `autodis`; towards 0 its buckets become hard


class AutoDis(nn.Module):
    """Soft buckets (Guo et al., KDD 2021): how much of each meta-embedding a number takes."""

    def __init__(self, fields: int, buckets: int, temperature: float) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.randn(fields, buckets))
        self.second = nn.Parameter(torch.randn(fields, buckets, buckets) / buckets**0.5)
        self.temperature = temperature

    def forward(self, quantiles: Tensor) -> Tensor:
        """(n, fields) within [0, 1] -> (n, fields, buckets)"""
        h = functional.leaky_relu(quantiles.unsqueeze(-1) * self.first)
        scores = torch.einsum("fab,nfb->nfa", self.second, h) + AUTODIS_SKIP * h
        return (scores / self.temperature).softmax(-1)


class FieldEmbedding(nn.Module):
    """One vector per field, from a single table. `fields` are in the order of `by_kind`.

    A text or vector field has no rows there. It is multiplied by a matrix of its own.
    """

    offsets: Tensor
    lookup: Callable[[Tensor], Tensor] | None = None  # the trainer's, during a sparse update

    def __init__(self, fields: Sequence[Field], settings: EmbeddingSettings) -> None:
        super().__init__()
        self.fields, self.encoder = tuple(fields), settings.numeric
        self.buckets = 1 if self.encoder == "linear" else settings.buckets
        listed = (field for field in fields if field.kind != "vector")
        sizes = (self.buckets if field.kind == "numeric" else field.size for field in listed)
        *offsets, rows = accumulate(sizes, initial=0)
        self.register_buffer("offsets", torch.tensor(offsets, dtype=torch.long), persistent=False)
        self.table = nn.Parameter(torch.randn(rows, settings.dim) * settings.init_std)
        self.projections = nn.ParameterList(
            torch.randn(field.size, settings.dim) * settings.init_std
            for field in fields
            if field.kind == "vector"
        )
        numeric = sum(field.kind == "numeric" for field in fields)
        if numeric and self.encoder == "autodis":
            self.autodis = AutoDis(numeric, self.buckets, settings.temperature)

    def forward(self, values: FieldValues) -> Tensor:
        """(n, fields, dim)"""
        plain = self.encoder == "linear" and not (self.lookup or values.vectors)
        if plain and fits(self.table):
            numbers = values.numbers.clamp(-NUMERIC_BOUND, NUMERIC_BOUND)
            return embed_fields(self.table, self.offsets, values.categories, values.lists, numbers)
        counts = [values.categories.shape[1], len(values.lists), values.numbers.shape[1]]
        categorical, listed, numeric = self.offsets.split(counts)
        wanted = [values.categories + categorical]
        wanted += [codes.clamp(min=0) + at for codes, at in zip(values.lists, listed, strict=True)]
        wanted += [self._numeric_rows(values.numbers, numeric)] if len(numeric) else []
        if len(wanted) == 1 and not values.vectors:
            return self._rows(wanted[0])
        # One look-up, since the gradient of each is as large as the table.
        found = self._rows(torch.cat(wanted, dim=1)).split([w.shape[1] for w in wanted], dim=1)
        parts = [found[0]]
        for codes, rows in zip(values.lists, found[1:], strict=False):
            real = (codes != PADDING).unsqueeze(-1)
            total = (rows * real).sum(1, keepdim=True)
            parts.append(total / real.sum(1, keepdim=True).clamp(min=1))
        if values.vectors:
            pairs = zip(values.vectors, self.projections, strict=True)
            parts += [(vectors @ projection).unsqueeze(1) for vectors, projection in pairs]
        if len(numeric):
            parts.append(self._numbers(values.numbers, found[-1]))
        return torch.cat(parts, dim=1)

    def _numeric_rows(self, numbers: Tensor, offsets: Tensor) -> Tensor:
        if self.encoder == "buckets":
            return offsets + (_quantiles(numbers) * self.buckets).long().clamp(max=self.buckets - 1)
        every = offsets.unsqueeze(1) + torch.arange(self.buckets, device=offsets.device)
        return every.flatten().expand(numbers.shape[0], -1)

    def _numbers(self, numbers: Tensor, rows: Tensor) -> Tensor:
        if self.encoder == "linear":
            return numbers.clamp(-NUMERIC_BOUND, NUMERIC_BOUND).unsqueeze(-1) * rows
        if self.encoder == "buckets":
            return rows
        shares = self.autodis(_quantiles(numbers)).unsqueeze(-1)
        return (shares * rows.unflatten(1, (-1, self.buckets))).sum(2)

    def _rows(self, index: Tensor) -> Tensor:
        flat = index.flatten()
        # On the CPU its gradient is three times as fast as that of `functional.embedding`.
        rows = self.lookup(flat) if self.lookup else self.table.index_select(0, flat)
        return rows.view(*index.shape, self.table.shape[1])


def _quantiles(numbers: Tensor) -> Tensor:
    """Numbers arrive evenly spread, so buckets of equal width hold equal shares of the rows."""
    return numbers.clamp(-NUMERIC_BOUND, NUMERIC_BOUND) / (2 * NUMERIC_BOUND) + 0.5


def first_order(fields: Sequence[Field], settings: EmbeddingSettings) -> FieldEmbedding:
    """One scalar per value, with numbers encoded as `settings` says."""
    return FieldEmbedding(fields, settings.model_copy(update={"dim": 1, "init_std": 1e-4}))


class FieldLinear(nn.Module):
    """The first-order term: a bias, plus one scalar per value."""

    def __init__(self, fields: Sequence[Field], settings: EmbeddingSettings | None = None) -> None:
        super().__init__()
        self.weights = first_order(fields, settings or EmbeddingSettings())
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, values: FieldValues, factors: Tensor | None = None) -> Tensor:
        """(n,). `factors`, (n, fields, 1), rescale each field's term."""
        terms = self.weights(values)
        return (terms if factors is None else factors * terms).sum((1, 2)) + self.bias
