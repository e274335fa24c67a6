"""The learning rate of each step, as a share of `trainer.learning_rate`."""

import math

from gmtctr.training.settings import TrainerSettings


def rate_share(settings: TrainerSettings, epoch_steps: int, step: int) -> float:
    """The first step is 1. The share depends on no other state, so a checkpoint stores none."""
    warmup = settings.warmup_steps
    if step <= warmup:
        return step / max(warmup, 1)
    if settings.schedule == "constant":
        return 1.0
    epochs = settings.schedule_epochs
    last = math.ceil(epochs * epoch_steps) if epochs else settings.last_step(epoch_steps)
    done = min((step - warmup) / max(last - warmup, 1), 1.0)
    left = 1 - done if settings.schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
    return settings.final_rate + (1 - settings.final_rate) * left
