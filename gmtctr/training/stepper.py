"""One update of a network."""

import math
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from gmtctr.batches.batch import Batch
from gmtctr.errors import InputError
from gmtctr.models.base import Network
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.training.settings import TrainerSettings


class Stepper:
    """Updates a network, and keeps the moving average of its weights."""

    def __init__(self, network: Network, settings: TrainerSettings, rows: int = 0) -> None:
        self.network, self._settings, self.steps = network, settings, 0
        self._penalty = settings.penalty(rows)
        self.averaged = deepcopy(network) if settings.averaging else network
        self._parameters: list[Tensor] = list(network.parameters())
        tables = {id(m.table) for m in network.modules() if isinstance(m, FieldEmbedding)}
        self._tables = [p for p in self._parameters if id(p) in tables]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in self._parameters if p.ndim > 1]},
            {"params": [p for p in self._parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimiser = torch.optim.AdamW(
            groups, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )

    def loss(self, batch: Batch, weight: Tensor | None = None) -> Tensor:
        """The mean over log rows of the mean over their draws, plus the model's own loss."""
        assert batch.label is not None
        assert batch.source is not None
        output, draws = self.network(batch), torch.bincount(batch.source)
        share = 1 / (draws * len(draws)) if weight is None else weight / (draws * len(draws))
        loss = functional.binary_cross_entropy_with_logits(
            output.logits, batch.label, share[batch.source], reduction="sum"
        )
        return loss if output.loss is None else loss + output.loss

    def step(self, batch: Batch, weight: Tensor | None = None) -> None:
        settings = self._settings
        self.steps += 1
        if not self.network.training:
            self.network.train()
        self.optimiser.zero_grad()
        loss = self.loss(batch, weight)
        loss.backward()
        for table in self._tables if self._penalty else ():
            if table.grad is not None:  # the penalty's gradient, without a pass through autograd
                table.grad.add_(table.detach(), alpha=self._penalty)
        norm = torch.nn.utils.clip_grad_norm_(self._parameters, settings.clip, foreach=True)
        if not math.isfinite(loss.item() + norm.item()):
            raise InputError(
                f"The loss or its gradient is not finite at step {self.steps}. "
                "Lower trainer.learning_rate."
            )
        self.optimiser.step()
        if self.averaged is not self.network:
            self._average()

    @torch.no_grad()
    def _average(self) -> None:
        decay = min(self._settings.averaging, self.steps / (self.steps + 10))  # forget the start
        torch._foreach_lerp_(list(self.averaged.parameters()), self._parameters, 1 - decay)
        for kept, buffer in zip(self.averaged.buffers(), self.network.buffers(), strict=True):
            kept.copy_(buffer)
