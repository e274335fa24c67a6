"""Brings the gradients of several ranks together."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, distributed


def sum_dense(
    parameters: Sequence[Tensor], others: Sequence[Tensor], meanwhile: Callable[[], None]
) -> None:
    """Sum the gradients, and `others`, over the ranks: in place, and in one message."""
    grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    used = others[0].new_tensor([p.grad is not None for p in parameters])
    parts = [*grads, used, *others]
    flat = torch.cat([part.flatten() for part in parts])
    travelling = distributed.all_reduce(flat, async_op=True)
    meanwhile()
    travelling.wait()
    for part, total in zip(parts, flat.split([part.numel() for part in parts]), strict=True):
        part.copy_(total.view_as(part))
    for parameter, grad, count in zip(parameters, grads, used.tolist(), strict=True):
        parameter.grad = grad if count else None


def from_all_ranks(rows: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Every rank's table rows and their gradients, end to end. NCCL takes no sparse tensors."""
    counts = _gathered(rows.new_tensor([len(rows)]), 1).flatten()
    longest = max(int(counts.max()), 1)
    real = torch.arange(longest, device=rows.device) < counts[:, None]
    return _gathered(rows, longest)[real], _gathered(gradient, longest)[real]


def _gathered(own: Tensor, length: int) -> Tensor:
    """(ranks, length, ...), padded with zeros."""
    padded = torch.cat([own, own.new_zeros(length - len(own), *own.shape[1:])])
    parts = [torch.empty_like(padded) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, padded)
    return torch.stack(parts)
