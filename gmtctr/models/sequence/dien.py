"""DIEN (Zhou et al., AAAI 2019): a GRU over the user's clicks, then one that the candidate gates.

The auxiliary loss takes its negatives from the clicks of the batch's other rows.
"""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, Output
from gmtctr.models.registry import register
from gmtctr.models.sequence.behaviour import (
    BehaviourInput,
    BehaviourSettings,
    CandidateAttention,
    padded,
)


class DIENSettings(BehaviourSettings):
    auxiliary_loss: NonNegativeFloat = 0.1  # its weight


class AUGRU(nn.Module):
    """A GRU whose update gate is scaled at each step: by 1 it is plain, by 0 it skips the step."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.input = nn.Linear(width, 3 * width)  # reset gate, update gate, new state
        self.state = nn.Linear(width, 3 * width, bias=False)

    def forward(self, x: Tensor, scales: Tensor) -> Tensor:
        """(rows, steps, width) and (rows, steps) -> the state after each step"""
        states = [torch.zeros_like(x[:, 0])]
        steps = self.input(x).to(x.dtype)  # the state keeps its precision under autocast
        for step, scale in zip(steps.unbind(1), scales.to(x.dtype).unbind(1), strict=True):
            reset, update, new = step.chunk(3, dim=1)
            old_reset, old_update, old = self.state(states[-1]).chunk(3, dim=1)
            new = torch.addcmul(new, (reset + old_reset).sigmoid(), old).tanh()
            states.append(states[-1].lerp(new, scale[:, None] * (update + old_update).sigmoid()))
        return torch.stack(states[1:], dim=1)


@register("dien", DIENSettings)
class DIEN(Network):
    def __init__(self, settings: DIENSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        self.auxiliary = settings.auxiliary_loss
        self.input = BehaviourInput(inputs, settings.embedding)
        width = self.input.item_width
        self.extractor, self.evolver = AUGRU(width), AUGRU(width)
        self.attention = CandidateAttention(width)
        self.mlp = settings.mlp(self.input.other_width + 2 * width)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        x = self.input(batch)
        h = self.extractor(padded(x.clicks, x.real), x.real)
        weights = self.attention(h, x.candidate, x.real)
        interest = self.evolver(h, weights)[:, -1]
        joined = torch.cat([x.others, x.candidate, interest], dim=1)
        loss = None
        if self.auxiliary and batch.label is not None:
            loss = self.auxiliary * next_click_loss(h[x.real], x.clicks, x.row)
        return Output(self.mlp(joined), loss, representation=joined)


def next_click_loss(h: Tensor, clicks: Tensor, row: Tensor) -> Tensor:
    """The loss of telling each state's next click from the click half a batch away."""
    h, following = h[:-1], clicks[1:]
    distant = following.roll(len(following) // 2, dims=0)
    counted = (row[:-1] == row[1:]) & (following != distant).any(1)
    positive, negative = (h * following).sum(1), (h * distant).sum(1)
    losses = functional.softplus(-positive) + functional.softplus(negative)
    return (losses * counted).sum() / counted.sum().clamp(min=1)
