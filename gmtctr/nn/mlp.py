"""Stacks of hidden layers."""

from collections.abc import Sequence

from torch import Tensor, nn


class Body(nn.Sequential):
    """Linear, ReLU and dropout, once per hidden width."""

    def __init__(self, inputs: int, hidden: Sequence[int], dropout: float = 0.0) -> None:
        super().__init__()
        self.width = inputs  # of the output
        for width in hidden:
            self.extend([nn.Linear(self.width, width), nn.ReLU(), nn.Dropout(dropout)])
            self.width = width


class MLP(nn.Module):
    """Hidden layers, then one logit per row."""

    def __init__(self, inputs: int, hidden: Sequence[int], dropout: float = 0.0) -> None:
        super().__init__()
        self.body = Body(inputs, hidden, dropout)
        self.output = nn.Linear(self.body.width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.body(x)).squeeze(-1)
