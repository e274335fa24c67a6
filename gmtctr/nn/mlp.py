"""Stacks of hidden layers."""

from collections.abc import Sequence

from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from gmtctr.nn.dropout import QuickDropout
from gmtctr.nn.linear import Linear
from gmtctr.settings import Dropout, Settings


class BatchNorm(nn.BatchNorm1d):
    """Uses the running statistics for a batch of one row, which has no variance of its own."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or len(x) > 1:
            return super().forward(x)
        return functional.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )


class Body(nn.Sequential):
    """Linear, optional BatchNorm, activation and dropout, once per hidden width."""

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        dropout: float = 0.0,
        batch_norm: bool = False,
        activation: type[nn.Module] = nn.ReLU,
    ) -> None:
        super().__init__()
        self.width = inputs  # of the output
        for width in hidden:
            # BatchNorm would cancel a bias, leaving it no gradient.
            self.append(Linear(self.width, width, bias=not batch_norm))
            if batch_norm:
                self.append(BatchNorm(width))
            self.extend([activation(), QuickDropout(dropout)])
            self.width = width


class MLP(nn.Module):
    """Hidden layers, then one logit per row."""

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        dropout: float = 0.0,
        batch_norm: bool = False,
        activation: type[nn.Module] = nn.ReLU,
    ) -> None:
        super().__init__()
        self.body = Body(inputs, hidden, dropout, batch_norm, activation)
        self.output = nn.Linear(self.body.width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.body(x)).squeeze(-1)


class HiddenSettings(Settings):
    """Mixed into the settings of every model that has hidden layers."""

    hidden: tuple[PositiveInt, ...] = (256, 128)
    dropout: Dropout = 0.1
    batch_norm: bool = False

    def body(self, inputs: int, hidden: Sequence[int] | None = None) -> Body:
        widths = self.hidden if hidden is None else hidden
        return Body(inputs, widths, self.dropout, self.batch_norm)

    def mlp(self, inputs: int, activation: type[nn.Module] = nn.ReLU) -> MLP:
        return MLP(inputs, self.hidden, self.dropout, self.batch_norm, activation)
