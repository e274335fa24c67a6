"""Brings the gradients of several ranks together."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel


class _Loss(nn.Module):
    """What DistributedDataParallel is shown: the parameters that it exchanges, and no buffers."""

    def __init__(self, parameters: Sequence[Tensor], loss: Callable[..., Tensor]) -> None:
        super().__init__()
        self.exchanged, self._loss = nn.ParameterList(parameters), loss

    def forward(self, *arguments: Any) -> Tensor:
        return self._loss(*arguments)


class Replicas:
    """The copies of one network on all ranks. Every rank must make it, and take every step."""

    def __init__(
        self,
        parameters: Sequence[Tensor],
        buffers: Sequence[Tensor],
        loss: Callable[..., Tensor],
        device: torch.device,
    ) -> None:
        self._buffers, self._device = buffers, device
        # A model may leave parameters out of a step. Looking for those also keeps the buckets as
        # they are at the start, so that a resumed job adds gradients in the same order. PyTorch
        # warns if it finds none, and refuses a network of sparse tables alone, so one is added.
        parameters = [*parameters, nn.Parameter(torch.zeros(1, device=device))]
        self._parallel = DistributedDataParallel(
            _Loss(parameters, loss), find_unused_parameters=True, gradient_as_bucket_view=True
        )

    def differentiate(
        self, arguments: Sequence[Any], share: float, meanwhile: Callable[[], None]
    ) -> Tensor:
        """Give each parameter the sum over ranks of `share` times the gradient of the loss.

        Buffers, such as BatchNorm's, become their mean under those shares. `meanwhile` is called
        when the last gradients have set out. Returns this rank's loss.
        """
        # Autograd takes the oldest operation last, so its hook runs just before the wait.
        oldest = torch.zeros((), device=self._device, requires_grad=True).clone()
        oldest.register_hook(lambda _: meanwhile())
        loss = self._parallel(*arguments)
        if self._buffers:
            shares = torch.cat([buffer.flatten() for buffer in self._buffers]) * share
            travelling = distributed.all_reduce(shares, async_op=True)
        # DistributedDataParallel takes the mean over ranks.
        (loss * (share * distributed.get_world_size()) + oldest).backward()
        if self._buffers:
            travelling.wait()
            sizes = [buffer.numel() for buffer in self._buffers]
            for buffer, mean in zip(self._buffers, shares.split(sizes), strict=True):
                buffer.copy_(mean.view_as(buffer))
        return loss


def mean_of_ranks(rows: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Every rank's table rows end to end, with their gradients over the number of ranks.

    DistributedDataParallel cannot do this: NCCL takes no sparse tensors.
    """
    counts = _gathered(rows.new_tensor([len(rows)]), 1).flatten()
    longest = max(int(counts.max()), 1)
    real = torch.arange(longest, device=rows.device) < counts[:, None]
    return _gathered(rows, longest)[real], _gathered(gradient / len(counts), longest)[real]


def _gathered(part: Tensor, length: int) -> Tensor:
    """(ranks, length, ...), padded with zeros."""
    padded = torch.cat([part, part.new_zeros(length - len(part), *part.shape[1:])])
    parts = [torch.empty_like(padded) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, padded)
    return torch.stack(parts)
