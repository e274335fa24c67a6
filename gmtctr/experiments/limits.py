"""Refuses a job whose settings are too large to run. Stored runs are not held to these limits."""

import math
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import TRAIN
from gmtctr.errors import InputError
from gmtctr.experiments.settings import Job
from gmtctr.memory import check_memory
from gmtctr.models.base import Network
from gmtctr.settings import leaves

_MAX_FLOAT = 1e36  # a little below the largest float32
# The first pattern that matches a key gives the limit on its whole numbers.
_LIMITS = {
    "*seed": math.inf,
    "*patience": math.inf,
    "trainer.max_*": math.inf,
    "model.*layers": 1_000,
    "model.blocks": 1_000,
    "model.orders": 1_000,
    "model.experts": 1_000,
    "model.*draws": 1_000,
    "model.leaves": 131_072,  # LightGBM's own, as is the next
    "model.trees": 2**31 - 1,
    "data.negatives.per_positive": 10_000,
    "data.simulate.days": 10_000,
    "trainer.validations_per_epoch": 10_000,
    "trainer.processes": 1_024,
    "trainer.threads": 1_024,
    "*": 2**63 - 1,
}
_MAX_TENSORS = 100_000
_COPIES = 4  # of each weight in training: itself, its gradient, and AdamW's two moments
_PROCESS, _SIMULATED = 200e6, 50  # bytes, at least, for a process and for a simulated row or entity
_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)


def check_limits(job: Job) -> Job:
    for key, value in leaves(job.model_dump(mode="json")):
        if largest := _largest(value):
            limit = next(most for form, most in _LIMITS.items() if fnmatchcase(key, form))
            if isinstance(largest, float):
                limit = _MAX_FLOAT
            if largest > limit:
                raise InputError(f"{key} is limited to {limit:,}. Lower it.")
    return job


def check_machine(job: Job) -> None:
    """Refuses processes, or a simulated log, that this machine cannot hold."""
    check_memory(job.processes * _PROCESS, f"trainer.processes={job.processes}", "Lower it.")
    if world := job.data.simulate:
        entities = world.rows / min(world.rows_per_user, world.rows_per_video, 1)
        check_memory(
            max(entities, world.page, world.products) * _SIMULATED,
            "The simulated log",
            "Ask data.simulate for fewer rows, users or items.",
        )


class WeightsWithinMemory(TorchFunctionMode):
    """While a model is built, refuses the tensor that would make it too large to train."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._tensors, self._bytes, self._subject = 0, 0, f"Training model={job.model.name}"
        self._remedy = f"Lower {_largest_size(job)}, or raise data.min_count for smaller tables."

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func in _FACTORIES and args:
            shape = args[0] if isinstance(args[0], Sequence) else args
            self._tensors, self._bytes = self._tensors + 1, self._bytes + 4 * math.prod(shape)
            check_memory(_COPIES * self._bytes, self._subject, self._remedy)
            if self._tensors > _MAX_TENSORS:
                raise InputError(
                    f"A model is limited to {_MAX_TENSORS:,} tensors. Use fewer layers."
                )
        return func(*args, **kwargs or {})


def check_step(job: Job, network: Network, loader: Loader) -> None:
    """Refuses a step that memory cannot hold, judged by what a few rows keep for their gradient."""
    train = loader.dataset.log.rows_of(TRAIN)

    def kept(rows: int) -> int:
        sizes = {}

        def note(tensor: Tensor) -> Tensor:
            if tensor.layout == torch.strided:
                sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            network.eval()(loader.training(train[-rows:], 0, None))
        return sum(sizes.values())

    rows, each = min(job.trainer.batch_size, len(train)), (kept(6) - kept(2)) / 4
    check_memory(rows * each, f"A step of {rows:,} rows", less_memory(job))


def less_memory(job: Job) -> str:
    """The remedy for a job that needs too much."""
    neighbours = "graph.neighbours, " * job.reads().neighbourhood
    return f"Lower {neighbours}trainer.batch_size or {_largest_size(job)}."


def _largest(value: Any) -> float:
    """The largest magnitude in a number or a list of numbers, and 0 for any other value."""
    numbers = value if isinstance(value, list) else [value]
    return max((abs(number) for number in numbers if isinstance(number, int | float)), default=0)


def _largest_size(job: Job) -> str:
    """The key of the model's largest number, which is the likeliest to be a mistake."""
    sizes = dict(leaves(job.model.model_dump(mode="json"), "model."))
    return max(sizes, key=lambda key: _largest(sizes[key]))
