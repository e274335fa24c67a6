"""Updates of an embedding table whose cost follows the rows that a step reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from gmtctr.nn.embedding import FieldEmbedding

_BETA, _EPSILON = 0.999, 1e-8  # Adam's, for the mean square of the gradient


@dataclass(frozen=True)
class StepSettings:
    """What a step does to every row, whether it is read or not."""

    step: int
    rate: float
    penalty: float
    weight_decay: float
    averaging: float


class SparseTable:
    """Adam without momentum, under which no gradient moves a row that is not read.

    The penalty, the weight decay and the moving average do go on for such a row. Their effect since
    its last update is worked out in closed form whenever the row is needed.
    """

    def __init__(self, embedding: FieldEmbedding) -> None:
        self._embedding, self._table = embedding, embedding.table.detach()
        self._square, self._average = torch.zeros_like(self._table), self._table.clone()
        self._updated = self._table.new_zeros(len(self._table), 1, dtype=torch.int32)
        self._read: list[tuple[Tensor, Tensor]] = []

    def state(self) -> dict[str, Tensor]:
        return {"square": self._square, "average": self._average, "updated": self._updated}

    @contextmanager
    def reading(self, settings: StepSettings) -> Iterator[None]:
        """Meanwhile the model is given copies of rows, which collect their own gradients."""

        def lookup(rows: Tensor) -> Tensor:
            distinct, place = _distinct(rows)  # often a tenth as many
            value, _, _, shrinkage = self._stored(distinct, settings)
            copy = (value * torch.exp(-shrinkage)).requires_grad_()
            self._read.append((distinct, copy))
            return copy.index_select(0, place)

        self._read, self._embedding.lookup = [], lookup
        try:
            yield
        finally:
            self._embedding.lookup = None

    def gradient(self) -> tuple[Tensor, Tensor]:
        """The rows that were read, each once, and their gradients."""
        table = self._embedding.table
        found = [(rows, copy.grad) for rows, copy in self._read if copy.grad is not None]
        if table.grad is not None:  # a model has read the table itself
            found.append((torch.arange(len(table), device=table.device), table.grad))
        self._read, table.grad = [], None
        if len(found) > 1:
            return by_row(torch.cat([rows for rows, _ in found]), torch.cat([g for _, g in found]))
        return found[0] if found else (self._updated[:0, 0].long(), self._table[:0])

    def update(self, rows: Tensor, gradient: Tensor, settings: StepSettings) -> None:
        """`rows` are as `_distinct` gives them."""
        if not rows.is_cpu:  # a row that is written several times must get the same each time
            gradient = torch.where((rows == rows[:1]).unsqueeze(1), gradient[:1], gradient)
        value, average, square = self._caught_up(rows, settings)
        square.addcmul_(gradient, gradient, value=1 - _BETA)
        scale = (square / (1 - _BETA**settings.step)).sqrt_().add_(_EPSILON)
        change = gradient.div(scale).mul_(-settings.rate)
        self._table.index_copy_(0, rows, value.add_(change))
        self._average.index_copy_(0, rows, average.add_(change, alpha=1 - settings.averaging))
        self._square.index_copy_(0, rows, square)
        self._updated.index_fill_(0, rows, settings.step)

    def write_average(self, target: Tensor, settings: StepSettings) -> None:
        for rows in torch.arange(len(target), device=target.device).split(1 << 16):
            target.index_copy_(0, rows, self._caught_up(rows, settings)[1])

    def _stored(
        self, rows: Tensor, settings: StepSettings
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Values and mean squares; the steps since; and by how many factors of e values shrank."""
        value, square = self._table.index_select(0, rows), self._square.index_select(0, rows)
        updated = self._updated.index_select(0, rows)
        gap = (settings.step - updated).to(value.dtype)
        pull = torch.full_like(gap, settings.weight_decay)
        if settings.penalty:  # which Adam divides by the size of the gradient, its own included
            size = (square / (1 - _BETA ** updated.clamp(min=1))).sqrt_()
            pull = pull + settings.penalty / size.add_(value.abs(), alpha=settings.penalty).add_(
                _EPSILON
            )
        return value, square, gap, pull * (gap * settings.rate)

    def _caught_up(self, rows: Tensor, settings: StepSettings) -> tuple[Tensor, Tensor, Tensor]:
        """Values, their moving averages and mean squares, after steps with no gradient."""
        value, square, gap, shrinkage = self._stored(rows, settings)
        now = value * torch.exp(-shrinkage)
        if not settings.averaging:
            return now, now.clone(), square.mul_(_BETA**gap)
        # The mean of the shrinking value over the gap, with the weights of the moving average.
        fading = -gap * torch.tensor(settings.averaging).log()
        mean = torch.exp(-torch.minimum(fading, shrinkage)) * _mean_decay(
            (fading - shrinkage).abs()
        )
        average = self._average.index_select(0, rows) * torch.exp(-fading) + value * fading * mean
        return now, average, square.mul_(_BETA**gap)


def _mean_decay(x: Tensor) -> Tensor:
    """The mean of e^(-xt) for t from 0 to 1."""
    x = x.clamp(min=1e-12)
    return -torch.expm1(-x) / x


def _distinct(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each row once, and the place of every row among those.

    Counting them would wait for a GPU. So there the first is repeated, up to the length of `rows`.
    No place points to a repeat, which therefore has no gradient.
    """
    if rows.is_cpu:
        return torch.unique(rows, return_inverse=True)
    ordered, order = rows.sort()
    places = (ordered.diff(prepend=ordered[:1]) != 0).cumsum(0)
    distinct = ordered[:1].expand_as(rows).scatter(0, places, ordered)
    return distinct, torch.empty_like(order).scatter_(0, order, places)


def by_row(rows: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Each row once, with the sum of its gradients."""
    distinct, place = _distinct(rows)
    total = gradient.new_zeros(len(distinct), gradient.shape[1])
    return distinct, total.index_add_(0, place, gradient)
