"""Puts columns on one scale."""

import torch
from torch import Tensor, nn

_LEAST_SPREAD = 0.1  # so that a column which hardly varies in training stays small later


class Standardise(nn.Module):
    """Centres and scales each column by figures that are fitted once, and then stored."""

    centre: Tensor
    spread: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(columns))
        self.register_buffer("spread", torch.ones(columns))

    def fit(self, sample: Tensor) -> None:
        self.centre.copy_(sample.mean(0))
        self.spread.copy_(sample.std(0, correction=0).clamp(min=_LEAST_SPREAD))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.centre) / self.spread
