"""A learnt curve for each numeric column, so that a network can find thresholds as trees do."""

import torch
from torch import Tensor, nn

_LEAST_SPREAD = 0.05  # added to each standard deviation
_LEAST_WIDTH = 0.05  # of a piece, in standard deviations, so that no last bit decides a score
_SPEED = 3.0  # the curves' few weights learn this much faster than the layers


class Curves(nn.Module):
    """(rows, columns) -> the same shape.

    A curve is linear between quantiles of its column, and starts as the identity. This is the
    piecewise-linear encoding of Gorishniy et al. (NeurIPS 2022), with one output for each column.
    Columns keep their scale, since standardising them makes noisy logs overfit sooner.
    """

    low: Tensor  # (pieces, columns), as are the others: where each piece starts
    high: Tensor
    usual: Tensor  # the mean of a value that is clamped to the piece
    gain: Tensor  # the slope that a `rise` of 1 adds

    def __init__(self, columns: int, pieces: int) -> None:
        super().__init__()
        self.rise = nn.Parameter(torch.zeros(pieces, columns))
        for name, value in self._fitted(torch.linspace(-2, 2, 9).expand(columns, -1).T).items():
            self.register_buffer(name, value)

    def fit(self, sample: Tensor) -> None:
        """Take the pieces from a (rows, columns) sample of the training rows."""
        self.load_state_dict(self._fitted(sample), strict=False)

    def _fitted(self, sample: Tensor) -> dict[str, Tensor]:
        spread = sample.std(0, correction=0) + _LEAST_SPREAD
        knots = sample.quantile(torch.linspace(0.01, 0.99, len(self.rise) + 1), dim=0)
        low, high = knots[:-1], knots[1:].maximum(knots[:-1] + _LEAST_WIDTH * spread)
        usual = sample.unsqueeze(1).clamp(low, high).mean(0)
        return {"low": low, "high": high, "usual": usual, "gain": _SPEED * spread / (high - low)}

    def forward(self, x: Tensor) -> Tensor:
        slopes = self.rise * self.gain
        bent = x - (self.usual * slopes).sum(0)
        for low, high, slope in zip(self.low, self.high, slopes, strict=True):
            bent = torch.addcmul(bent, x.clamp(low, high), slope)
        return bent
