"""The learning rate of each step, as a share of `trainer.learning_rate`."""

import math
from dataclasses import dataclass
from typing import Self

from gmtctr.training.settings import TrainerSettings


@dataclass(frozen=True)
class Schedule:
    """It depends on the step's number alone, so a checkpoint needs no state for it."""

    shape: str = "constant"
    warmup: int = 0  # steps
    length: int = 0  # the step at which the decay ends
    final: float = 1.0  # the share from then on

    @classmethod
    def of(cls, settings: TrainerSettings, epoch_steps: int) -> Self:
        length = settings.last_step(epoch_steps)
        if settings.schedule_epochs:
            length = math.ceil(settings.schedule_epochs * epoch_steps)
        return cls(settings.schedule, settings.warmup_steps, length, settings.final_rate)

    def __call__(self, step: int) -> float:
        """The share for a step. The first step is 1."""
        if step <= self.warmup:
            return step / max(self.warmup, 1)
        if self.shape == "constant":
            return 1.0
        done = min((step - self.warmup) / max(self.length - self.warmup, 1), 1.0)
        left = 1 - done if self.shape == "linear" else (1 + math.cos(math.pi * done)) / 2
        return self.final + (1 - self.final) * left
