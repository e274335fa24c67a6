"""DSIN (Feng et al., IJCAI 2019): a Transformer within each session, and an LSTM across them.

Sessions are numbered back from the latest, so that a number always means the same recency.
"""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, Output
from gmtctr.models.registry import register
from gmtctr.models.sequence.behaviour import (
    Behaviour,
    BehaviourInput,
    CandidateAttention,
    TransformerSettings,
    padded,
)

_MINUTE = 60_000_000


class DSINSettings(TransformerSettings):
    sessions: PositiveInt = 5  # the latest; older clicks are not read
    session_gap_minutes: PositiveFloat = 30


@register("dsin", DSINSettings)
class DSIN(Network):
    def __init__(self, settings: DSINSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        self.sessions = min(settings.sessions, settings.length)
        self.gap = settings.session_gap_minutes * _MINUTE
        self.input = BehaviourInput(inputs, settings.embedding)
        width = self.input.item_width
        self.session_bias = nn.Parameter(torch.zeros(self.sessions))
        self.step_bias = nn.Parameter(torch.zeros(settings.length))
        self.coordinate_bias = nn.Parameter(torch.zeros(width))
        self.transformer = settings.transformer(width, nn.ReLU())
        self.lstm = nn.LSTM(width, width, batch_first=True, bidirectional=True)
        self.attentions = nn.ModuleList(CandidateAttention(width) for _ in range(2))
        self.mlp = settings.mlp(self.input.other_width + 3 * width)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        x = self.input(batch)
        interests, real = self._within_sessions(x)
        pooled = [
            (attention(states, x.candidate, real).unsqueeze(-1) * states).sum(1)
            for attention, states in zip(
                self.attentions, (interests, self._across_sessions(interests, real)), strict=True
            )
        ]
        joined = torch.cat([x.others, x.candidate, *pooled], dim=1)
        return Output(self.mlp(joined), representation=joined)

    def _within_sessions(self, x: Behaviour) -> tuple[Tensor, Tensor]:
        """Each session's interest, (rows, sessions, width), and which sessions exist."""
        ends = functional.pad((x.ages[:, :-1] - x.ages[:, 1:]).double() >= self.gap, (0, 1))
        session = ends.flip(1).cumsum(1).flip(1)[x.real]
        kept = session < self.sessions
        # Numbers that rise along the clicks, which are oldest first.
        rising = ((x.row + 1) * self.sessions - 1 - session)[kept]
        found, group, sizes = rising.unique_consecutive(return_inverse=True, return_counts=True)
        offsets = functional.pad(sizes.cumsum(0), (1, 0))
        step = torch.arange(len(group), device=group.device) - offsets[group]
        bias = self.session_bias[session[kept]] + self.step_bias[step]
        z = self.transformer(x.clicks[kept] + bias.unsqueeze(1) + self.coordinate_bias, offsets)
        means = z.new_zeros(len(sizes), z.shape[1]).index_add(0, group, z) / sizes.unsqueeze(1)
        real = x.real.new_zeros(len(x.real) * self.sessions).index_fill(0, found, True)
        real = real.view(-1, self.sessions)
        return padded(means, real).flip(1), real.flip(1)

    def _across_sessions(self, interests: Tensor, real: Tensor) -> Tensor:
        counts = real.sum(1).clamp(min=1).cpu()
        packed = pack_padded_sequence(interests, counts, batch_first=True, enforce_sorted=False)
        both, _ = pad_packed_sequence(self.lstm(packed)[0], True, total_length=self.sessions)
        return both.unflatten(-1, (2, -1)).sum(2)
