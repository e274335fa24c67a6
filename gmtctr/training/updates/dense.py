"""AdamW for the parameters that every step updates.

It calls PyTorch's fused function, since making a `torch.optim.AdamW` imports the compiler. That
takes a tenth of a small job's time.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_PARTS = ("exp_avg", "exp_avg_sq", "step")


class DenseAdamW:
    """Only matrices decay. A parameter has no state until its first gradient."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._parameters = sorted(parameters, key=lambda p: p.ndim <= 1)  # as checkpoints have them
        self.state: dict[str, Tensor] = {}  # by NUMBER/PART

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def step(self, rate: float, weight_decay: float) -> None:
        for is_matrix in (True, False):
            lines = [
                (p, p.grad, *self._state_of(number))
                for number, p in enumerate(self._parameters)
                if p.grad is not None and (p.ndim > 1) == is_matrix
            ]
            values, gradients, means, squares, steps = ([x[k] for x in lines] for k in range(5))
            adamw(
                values, gradients, means, squares, [], steps, fused=True, amsgrad=False, lr=rate,
                beta1=0.9, beta2=0.999, weight_decay=weight_decay * is_matrix, eps=1e-8,
                maximize=False,
            )  # fmt: skip

    def restore(self, state: Mapping[str, Tensor]) -> None:
        device = self._parameters[0].device if self._parameters else None
        self.state = {name: value.to(device, copy=True) for name, value in state.items()}

    def _state_of(self, number: int) -> list[Tensor]:
        names, p = [f"{number}/{part}" for part in _PARTS], self._parameters[number]
        if names[0] not in self.state:
            zeros = torch.zeros_like(p), torch.zeros_like(p), p.new_zeros((), dtype=torch.float32)
            self.state |= zip(names, zeros, strict=True)
        return [self.state[name] for name in names]
