"""Moves all the tensors of a batch to a device in one copy."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from itertools import accumulate
from typing import Any, TypeVar

import torch
from torch import Tensor

Nested = TypeVar("Nested")

_ALIGNMENT = 256  # bytes; GPU kernels are quickest on memory that starts at such a multiple


def moved(value: Nested, device: torch.device) -> Nested:
    """Tuples and dataclasses, with their tensors moved from the CPU to `device`."""
    if device.type == "cpu":
        return value
    if not (found := [tensor for tensor in tensors_of(value) if tensor.is_cpu]):
        return value
    arrived = iter(_in_one_copy(found, device))
    return _mapped(value, lambda tensor: next(arrived) if tensor.is_cpu else tensor)


def tensors_of(value: object) -> list[Tensor]:
    found: list[Tensor] = []
    _mapped(value, found.append)
    return found


def _in_one_copy(tensors: list[Tensor], device: torch.device) -> list[Tensor]:
    sizes = (-(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT for tensor in tensors)
    *starts, size = accumulate(sizes, initial=0)

    def parts_of(memory: Tensor) -> list[Tensor]:
        return [
            memory[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape)
            for start, tensor in zip(starts, tensors, strict=True)
        ]

    # A copy from pinned memory does not hold the CPU up. A new thread's current GPU is the first,
    # where pinning would take memory; torch.cuda.device(-1) changes nothing.
    cuda = device.type == "cuda"
    with torch.cuda.device(device if cuda else -1):
        packed = torch.empty(size, dtype=torch.uint8, pin_memory=cuda)
    for part, tensor in zip(parts_of(packed), tensors, strict=True):
        part.numpy()[...] = tensor.numpy()  # PyTorch's copy would start threads for each loader
    return parts_of(packed.to(device, non_blocking=True))


def _mapped(value: Any, change: Callable[[Tensor], Any]) -> Any:
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, tuple):
        return tuple(_mapped(part, change) for part in value)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {field.name: _mapped(getattr(value, field.name), change) for field in fields(value)}
        return replace(value, **parts)
    return value
