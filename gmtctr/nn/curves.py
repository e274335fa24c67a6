"""A learnt curve for each numeric column, so that a network can find thresholds as trees do."""

import torch
from torch import Tensor, nn

_LEAST_SPREAD = 0.05  # added to each standard deviation, so a rare value does not become huge
_LEAST_WIDTH = 0.05  # of a piece, in standard deviations, so no last bit decides a score
_SPEED = 3.0  # the curves' few weights learn this much faster than the layers


class Curves(nn.Module):
    """(rows, columns) -> the same shape. Each column is standardised, and then bent.

    A curve is linear between quantiles of its column, and starts as a straight line. This is the
    piecewise-linear encoding of Gorishniy et al. (NeurIPS 2022), with one output for each column.
    """

    centre: Tensor  # (columns,), as is the next
    spread: Tensor
    low: Tensor  # (pieces, columns), as are the next two: where each piece starts
    high: Tensor
    usual: Tensor  # the mean of a value that is clamped to the piece

    def __init__(self, columns: int, pieces: int) -> None:
        super().__init__()
        self.rise = nn.Parameter(torch.zeros(pieces, columns))
        for name, value in self._fitted(torch.linspace(-2, 2, 9).expand(columns, -1).T).items():
            self.register_buffer(name, value)

    def fit(self, sample: Tensor) -> None:
        """Take the scale and the pieces from a (rows, columns) sample of the training rows."""
        self.load_state_dict(self._fitted(sample), strict=False)

    def _fitted(self, sample: Tensor) -> dict[str, Tensor]:
        centre, spread = sample.mean(0), sample.std(0, correction=0) + _LEAST_SPREAD
        z = (sample - centre) / spread
        knots = z.quantile(torch.linspace(0.01, 0.99, len(self.rise) + 1), dim=0)
        low, high = knots[:-1], knots[1:].maximum(knots[:-1] + _LEAST_WIDTH)
        usual = z.unsqueeze(1).clamp(low, high).mean(0)
        return {"centre": centre, "spread": spread, "low": low, "high": high, "usual": usual}

    def forward(self, x: Tensor) -> Tensor:
        z, slope = (x - self.centre) / self.spread, _SPEED * self.rise / (self.high - self.low)
        return (
            z
            + (z.unsqueeze(1).clamp(self.low, self.high) * slope).sum(1)
            - (self.usual * slope).sum(0)
        )
