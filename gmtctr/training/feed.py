"""Which rows each step trains on, and their batches, filled ahead where that saves time."""

import math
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
from gmtctr.data.dataset import TRAIN
from gmtctr.training.distributed.process_group import ProcessGroup
from gmtctr.training.downsampling import thinned
from gmtctr.training.settings import TrainerSettings

Filled = TypeVar("Filled")

_MIN_STEPS_PER_EPOCH = 32  # a log too small for that gets smaller batches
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
        log = loader.dataset.log
        self.train = log.rows_of(TRAIN).astype(np.int32 if len(log) < 2**31 else np.int64)
        self._epoch, self._order = 0, self._rows_of_epoch(0)
        self.epoch_rows = len(self._order)
        fewest = max(self.epoch_rows // _MIN_STEPS_PER_EPOCH, 16)
        self._size = min(settings.batch_size * group.size, fewest)
        self.epoch_steps = math.ceil(self.epoch_rows / self._size)
        self._recency = None
        if settings.recency and loader.dataset.settings.timed:
            ages = np.linspace(-settings.recency, 0, len(self.train), dtype=np.float32)
            self._recency = np.exp(ages, out=ages)
            self._recency /= self._recency.mean()

    def _rows_of_epoch(self, epoch: int) -> np.ndarray:
        """In the order of training. Every epoch must have as many as the first."""
        random, label = np.random.default_rng([self._seed, epoch]), self._loader.dataset.log.label
        return random.permutation(thinned(self.train, label, self._settings.negative_rate, random))

    def sample(self) -> Batch:
        return self._loader.training(self.train[-2:].astype(np.int64), 0, None).to(self._device)

    def batches(self, steps: range) -> Generator[RankBatch, None, None]:
        """Until this has ended or is closed, nothing else may use the loader."""
        if self._device.type == "cuda" or (self._loader.reads.graph and spare_core(self._group)):
            return ahead(self._rank_batch, steps)
        return (self._rank_batch(step) for step in steps)

    def _rank_batch(self, step: int) -> RankBatch:
        epoch, number = divmod(step, self.epoch_steps)
        if epoch != self._epoch:
            del self._order  # or two would be in memory at once
            self._epoch, self._order = epoch, self._rows_of_epoch(epoch)
        group, settings = self._group, self._settings
        rows = self._order[number * self._size :][: self._size]
        if not len(own := rows[group.rank :: group.size]):
            return RankBatch(None, None, 0.0, len(rows))
        random = np.random.default_rng([self._seed, epoch, step] + [group.rank] * (group.size > 1))
        dropout = IdDropout(random, settings.id_dropout, settings.value_dropout)
        batch = self._loader.training(own.astype(np.int64), epoch, dropout).to(self._device)
        weight = None
        if self._recency is not None:
            weight = torch.from_numpy(self._recency[np.searchsorted(self.train, own)])
            weight = weight.to(self._device, non_blocking=True)
        return RankBatch(batch, weight, len(own) / len(rows), len(rows))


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
