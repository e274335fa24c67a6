"""Attention that reduces a set of vectors to one."""

import torch
from torch import Tensor, nn


class AttentionPooling(nn.Module):
    """Σ_j α_j x_j with α = softmax_j(cᵀ ReLU(W x_j + b))."""

    def __init__(self, dim: int, hidden: int, bias: bool = True) -> None:
        super().__init__()
        self.project = nn.Linear(dim, hidden, bias=bias)
        self.context = nn.Linear(hidden, 1, bias=False)
        if bias:
            # A random bias dwarfs small inputs and would switch half the units off for good.
            nn.init.zeros_(self.project.bias)

    def weights(self, x: Tensor) -> Tensor:
        """(rows, n, dim) -> α, (rows, n)"""
        return self.context(torch.relu(self.project(x))).squeeze(-1).softmax(1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(rows, n, dim) -> the pooled vector, (rows, dim), and α"""
        weights = self.weights(x)
        return (weights.unsqueeze(-1) * x).sum(1), weights
