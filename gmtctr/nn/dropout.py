"""Dropout that takes four choices from each random number."""

import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


class QuickDropout(nn.Dropout):
    """PyTorch draws a CPU mask entry by entry, which is a tenth of DeepFM's step.

    The chance is rounded down to a multiple of 2^-16.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu):
            return super().forward(x)
        words = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws, dropped = words.view(torch.int16)[: x.numel()], int(self.p * _LEVELS)
        kept = torch.ge(draws.view(x.shape), dropped - _LEVELS // 2)
        return x * kept.view(torch.uint8).to(x.dtype).mul_(_LEVELS / (_LEVELS - dropped))
