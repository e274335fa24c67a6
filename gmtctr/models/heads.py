"""Turns the output of any network into a logit for each target.

Further targets are learnt from the model's representation: through a tower each (shared bottom),
through gated experts (MMoE: Ma et al., KDD 2018), or through shared and private experts (PLE: Tang
et al., RecSys 2020). A target that is `given` another is a product of two probabilities (ESMM: Ma
et al., SIGIR 2018). Unlike in those papers, the model's own logit stays a term of the first target.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.data.dataset import POSITIONS
from gmtctr.data.schema import DataSettings
from gmtctr.models.base import Head, Network, Output
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.settings import Settings

# The slots' few weights learn this much faster, so that the model does not take their part first.
_POSITION_SPEED = 20.0


class HeadSettings(Settings):
    kind: Literal["shared_bottom", "mmoe", "ple"] = "shared_bottom"  # for further targets
    width: Annotated[int, Field(ge=1, le=4096)] = 64  # of each expert and tower
    experts: Annotated[int, Field(ge=1, le=64)] = 3  # that all targets share, in mmoe and ple
    weight: NonNegativeFloat = 1.0  # of each further target's loss
    balance: bool = True  # raise it for a target that is rarer than the label
    base_rate: bool = True  # start each target at its rate in the training rows
    calibrate: bool = True  # fit the scores to the validation rows, if those have enough clicks


def _layer(width: int) -> nn.Module:
    return nn.Sequential(nn.LazyLinear(width), nn.ReLU())


class GatedExperts(nn.Module):
    """Each input mixes the shared experts, and perhaps one of its own, by a gate of its own.

    The last input feeds the shared experts. With `passes_on`, it gets a mix of all the experts.
    """

    def __init__(self, settings: HeadSettings, targets: int, passes_on: bool) -> None:
        super().__init__()
        private = targets if settings.kind == "ple" else 0
        self.shared = nn.ModuleList(_layer(settings.width) for _ in range(settings.experts))
        self.own = nn.ModuleList(_layer(settings.width) for _ in range(private))
        sizes = [settings.experts + bool(private)] * targets + [
            settings.experts + private
        ] * passes_on
        self.gates = nn.ModuleList(nn.LazyLinear(size) for size in sizes)

    def forward(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        shared = [expert(inputs[-1]) for expert in self.shared]
        private = [expert(x) for expert, x in zip(self.own, inputs, strict=False)]
        mixed = []
        for k, gate in enumerate(self.gates):
            experts = torch.stack(
                shared + (private if k == len(inputs) - 1 else private[k : k + 1]), dim=1
            )
            mixed.append((gate(inputs[k]).softmax(1).unsqueeze(2) * experts).sum(1))
        return mixed


class Towers(nn.Module):
    """(rows, any width) -> (rows, targets). The width is taken from the first batch."""

    def __init__(self, settings: HeadSettings, targets: int) -> None:
        super().__init__()
        levels = {"shared_bottom": [], "mmoe": [False], "ple": [True, False]}[settings.kind]
        self.levels = nn.ModuleList(GatedExperts(settings, targets, more) for more in levels)
        self.first = 0 if levels else 1  # on a shared bottom, the model is the first target's tower
        self.towers = nn.ModuleList(
            nn.Sequential(_layer(settings.width), nn.Linear(settings.width, 1))
            for _ in range(self.first, targets)
        )

    def forward(self, x: Tensor) -> Tensor:
        inputs = [x] * (len(self.towers) + 1)
        for level in self.levels:
            inputs = level(inputs)
        logits = [tower(mixed) for tower, mixed in zip(self.towers, inputs, strict=False)]
        return functional.pad(torch.cat(logits, dim=1), (self.first, 0))


class TargetHead(Head):
    """Adds each target's base rate, further targets, and in training the effect of the slot."""

    base: Tensor  # (targets,): log-odds that are added to the logits
    slot_shares: Tensor  # of the training rows, so that the average slot has no effect

    def __init__(
        self, settings: HeadSettings, data: DataSettings, shared: Sequence[FieldEmbedding]
    ) -> None:
        super().__init__()
        self.given = data.given_targets
        self.register_buffer("base", torch.zeros(len(self.given)))
        self.towers = Towers(settings, len(self.given)) if data.further_targets else None
        self._shared = tuple(shared)  # a tuple, so that these stay the model's own modules
        self.slots = None
        if data.position:
            self.slots = nn.Parameter(torch.zeros((POSITIONS + 1) * len(self.given)))
            self.register_buffer("slot_shares", torch.zeros(POSITIONS + 1))

    def forward(self, output: Output, batch: Batch) -> Tensor:
        first = output.logits.unsqueeze(1).float()
        further = len(self.given) - 1
        logits = (functional.pad(first, (0, further)) if further else first) + self.base
        if self.towers:
            parts = [output.representation]
            if output.representation is None:
                parts = [embedding(batch.fields).flatten(1) for embedding in self._shared]
            logits = logits + self.towers(torch.cat([*parts, first.detach()], dim=1))  # type: ignore[list-item]
        if self.slots is not None and batch.position is not None:
            effects = _POSITION_SPEED * self.slots.view(POSITIONS + 1, -1)
            logits = logits + (effects - self.slot_shares @ effects)[batch.position + 1]
        if not further:
            return logits
        columns = list(logits.unbind(1))
        for k, given in enumerate(self.given):
            if given is not None:
                columns[k] = _logit_of_product(columns[given], columns[k])
        return torch.stack(columns, dim=1)


def _logit_of_product(a: Tensor, b: Tensor) -> Tensor:
    """logit(σ(a) σ(b)), which is -log(e^-a + e^-b + e^-(a+b))."""
    return -torch.stack([-a, -b, -a - b]).logsumexp(0)


def attach_head(
    network: Network, settings: HeadSettings, data: DataSettings, inputs: Inputs
) -> TargetHead | None:
    """Give a network the head that its data and settings need, if the plain one will not do."""
    if not (settings.base_rate or data.further_targets or data.position):
        return None
    # A model that gives no representation shares its widest embedding of the row's fields.
    tables = [m for m in network.modules() if isinstance(m, FieldEmbedding)]
    tables = sorted(
        (m for m in tables if m.fields == inputs.fields), key=lambda m: m.table.shape[1]
    )
    network.target_head = head = TargetHead(settings, data, tables[-1:])
    return head
