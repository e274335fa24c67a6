"""DIN (Zhou et al., KDD 2018): the user's clicks, summed under weights that the candidate sets.

Dice is used in the attention only; the final MLP is the shared one.
"""

from itertools import pairwise

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, Output
from gmtctr.models.registry import register
from gmtctr.models.sequence.behaviour import BehaviourInput, BehaviourSettings
from gmtctr.nn.mlp import BatchNorm


class DINSettings(BehaviourSettings):
    attention_hidden: tuple[PositiveInt, ...] = (32,)


class Dice(nn.Module):
    """A PReLU whose bend follows the mean and the spread of its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = BatchNorm(width, eps=1e-8, affine=False)
        self.alpha = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.addcmul(self.alpha, self.norm(x).sigmoid(), 1 - self.alpha)


@register("din", DINSettings)
class DIN(Network):
    def __init__(self, settings: DINSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        self.input = BehaviourInput(inputs, settings.embedding)
        widths = (4 * self.input.item_width, *settings.attention_hidden)
        self.attention = nn.Sequential(
            *(part for a, b in pairwise(widths) for part in (nn.Linear(a, b), Dice(b))),
            nn.Linear(widths[-1], 1),
        )
        self.mlp = settings.mlp(self.input.other_width + 2 * self.input.item_width)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        x = self.input(batch)
        row = x.row
        q, k = x.candidate.index_select(0, row), x.clicks
        weights = self.attention(torch.cat([q, k, q - k, q * k], dim=1))  # need not sum to 1
        interest = torch.zeros_like(x.candidate).index_add(0, row, weights * k)
        joined = torch.cat([x.others, x.candidate, interest], dim=1)
        return Output(self.mlp(joined), representation=joined)
