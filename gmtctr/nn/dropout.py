"""Dropout that takes four choices from each random number."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from gmtctr.nn.kernels.arrays import array, trains

_LEVELS = 1 << 16


class QuickDropout(nn.Dropout):
    """PyTorch draws a CPU mask entry by entry, which is a tenth of DeepFM's step.

    The chance is rounded down to a multiple of 2^-16.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        draws, least, scale = self._draw(x)
        return x * torch.ge(draws.view(x.shape), least).view(torch.uint8).to(x.dtype).mul_(scale)

    def after_relu(self, x: Tensor) -> Tensor:
        """`self(relu(x))`, in one pass where that is possible."""
        if not (self.training and self.p and trains(x)):
            return self(x.relu())
        return _ReluDropout.apply(x, *self._draw(x))

    def _draw(self, x: Tensor) -> tuple[Tensor, int, float]:
        """A number for each entry, the least that keeps it, and the factor on kept entries."""
        words = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws, dropped = words.view(torch.int16)[: x.numel()], int(self.p * _LEVELS)
        return draws, dropped - _LEVELS // 2, _LEVELS / (_LEVELS - dropped)


class _ReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, draws: Tensor, least: int, scale: float) -> Tensor:
        from gmtctr.nn.kernels.passes import relu_dropout

        out, context.scale = x.new_empty(x.shape), scale
        relu_dropout(array(x).ravel(), array(draws), least, scale, array(out).ravel())
        context.save_for_backward(out)
        return out

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        from gmtctr.nn.kernels.passes import relu_dropout_backward

        (out,), d_x = context.saved_tensors, d_out.new_empty(d_out.shape)
        flat = [array(each).ravel() for each in (out, d_out, d_x)]
        relu_dropout_backward(flat[0], flat[1], context.scale, flat[2])
        return d_x, None, None, None
