"""The batch of each step, filled ahead where that saves time."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from gmtctr.batches.batch import Batch
from gmtctr.batches.gather import IdDropout
from gmtctr.batches.loader import Loader
from gmtctr.data.dataset import Dataset
from gmtctr.training.distributed.process_group import ProcessGroup
from gmtctr.training.order import RowOrder
from gmtctr.training.settings import TrainerSettings

Filled = TypeVar("Filled")

_AHEAD = 2  # batches


@dataclass(frozen=True)
class RankBatch:
    """One rank's part of a step."""

    batch: Batch | None
    weight: Tensor | None  # of each log row
    share: float  # of the step's rows
    rows: int  # of all ranks together


class Feed:
    """A step's rows follow from the seed and its number alone, so training can start anywhere."""

    def __init__(
        self,
        loader: Loader,
        settings: TrainerSettings,
        seed: int,
        device: torch.device,
        group: ProcessGroup,
    ) -> None:
        self._loader, self._settings, self._seed = loader, settings, seed
        self._device, self._group = device, group
        self._order = RowOrder(loader, settings, seed, group)
        self.epoch_rows, self.epoch_steps = self._order.epoch_rows, self._order.epoch_steps
        self._weights = _training_weights(loader.dataset, self._order.train, settings.recency)

    def sample(self) -> Batch:
        return self._loader.sample().to(self._device)

    def batches(self, steps: range) -> Generator[RankBatch, None, None]:
        """Until this has ended or is closed, nothing else may use the loader."""
        if self._device.type == "cuda" or (self._loader.reads.graph and spare_core(self._group)):
            return ahead(self._rank_batch, steps)
        return (self._rank_batch(step) for step in steps)

    def _rank_batch(self, step: int) -> RankBatch:
        group, settings, epoch = self._group, self._settings, step // self.epoch_steps
        own, rows = self._order.rows_of(step)
        if not len(own):
            return RankBatch(None, None, 0.0, rows)
        random = np.random.default_rng([self._seed, epoch, step] + [group.rank] * (group.size > 1))
        dropout = IdDropout(random, settings.id_dropout, settings.value_dropout)
        batch = self._loader.training(own, epoch, dropout).to(self._device)
        weight = None
        if self._weights is not None:
            weight = torch.from_numpy(self._weights[np.searchsorted(self._order.train, own)])
            weight = weight.to(self._device, non_blocking=True)
        return RankBatch(batch, weight, len(own) / rows, rows)


def _training_weights(dataset: Dataset, train: np.ndarray, recency: float) -> np.ndarray | None:
    """The weight of each training row, with a mean of 1; or None if all are equal."""
    weights = None if dataset.log.weight is None else dataset.log.weight[train]
    if recency and dataset.settings.timed:
        fading = np.exp(np.linspace(-recency, 0, len(train), dtype=np.float32))
        weights = fading if weights is None else weights * fading
    return None if weights is None else weights / weights.mean()


def spare_core(group: ProcessGroup) -> bool:
    """Whether a further thread would run beside PyTorch's, rather than take turns with them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (cores or 1) > torch.get_num_threads() * group.neighbours


def ahead(fill: Callable[[int], Filled], steps: Iterable[int]) -> Generator[Filled, None, None]:
    """`fill` of each step, in order, from one thread that keeps ahead of the caller."""
    pool = ThreadPoolExecutor(1)
    waiting: deque[Future[Filled]] = deque()
    try:
        for step in steps:
            waiting.append(pool.submit(fill, step))
            if len(waiting) > _AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
