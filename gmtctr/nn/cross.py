"""Cross networks, in which each layer raises the order of interaction by one."""

import torch
from torch import Tensor, nn


class CrossNetwork(nn.ModuleList):
    """x ← x + layer(x0, x), from x = x0. Both are (rows, width)."""

    def forward(self, x0: Tensor) -> Tensor:
        x = x0
        for layer in self:
            x = x + layer(x0, x)
        return x


class VectorCross(nn.Module):
    """DCN's layer: x0 (xᵀ w) + b."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, 1, bias=False)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x0: Tensor, x: Tensor) -> Tensor:
        return x0 * self.project(x) + self.bias


class MatrixCross(nn.Module):
    """DCNv2's layer: x0 ⊙ (W x + b)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, width)

    def forward(self, x0: Tensor, x: Tensor) -> Tensor:
        return x0 * self.project(x)


class MixtureCross(nn.Module):
    """DCNv2's low-rank layer: Σ_k softmax_k(g_kᵀ x) x0 ⊙ (U_k tanh(C_k tanh(V_kᵀ x)) + b)."""

    def __init__(self, width: int, rank: int, experts: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, experts, bias=False)
        self.down = nn.Linear(width, experts * rank, bias=False)
        self.core = nn.Parameter(torch.randn(experts, rank, rank) / rank**0.5)
        self.up = nn.Linear(experts * rank, width)

    def forward(self, x0: Tensor, x: Tensor) -> Tensor:
        low = torch.tanh(self.down(x)).unflatten(1, (len(self.core), -1))  # (rows, experts, rank)
        low = torch.tanh(torch.einsum("kab,nkb->nka", self.core, low))
        # The gates sum to 1, so applying them before U gives the same sum in one product.
        return x0 * self.up((self.gate(x).softmax(1).unsqueeze(-1) * low).flatten(1))
