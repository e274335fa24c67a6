"""The batch of each step."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gmtctr.batches.batch import Batch
from gmtctr.batches.gather import IdDropout
from gmtctr.batches.loader import Loader
from gmtctr.batches.pool import LoaderPool
from gmtctr.batches.transfer import moved
from gmtctr.data.dataset import Dataset
from gmtctr.training.distributed.process_group import ProcessGroup
from gmtctr.training.feeding.order import RowOrder
from gmtctr.training.settings import TrainerSettings


@dataclass(frozen=True)
class RankBatch:
    """One rank's part of a step."""

    batch: Batch | None
    weight: Tensor | None  # of each log row
    share: float  # of the step's rows
    rows: int  # of all ranks together


class BatchFeed:
    """A step's rows follow from the seed and its number alone, so training can start anywhere."""

    def __init__(
        self,
        pool: LoaderPool,
        settings: TrainerSettings,
        seed: int,
        device: torch.device,
        group: ProcessGroup,
    ) -> None:
        self._pool, self._settings, self._seed = pool, settings, seed
        self._device, self._group = device, group
        self._order = RowOrder(pool.loader, settings, seed, group)
        self.epoch_rows, self.epoch_steps = self._order.epoch_rows, self._order.epoch_steps
        self._weights = _training_weights(pool.loader.dataset, self._order.train, settings.recency)

    def sample(self) -> Batch:
        return self._pool.loader.sample().to(self._device)

    def batches(self, steps: range) -> Generator[RankBatch, None, None]:
        tasks = ((step, *self._order.rows_of(step)) for step in steps)
        return self._pool.map(self._rank_batch, tasks)

    def _rank_batch(self, loader: Loader, task: tuple[int, np.ndarray, int]) -> RankBatch:
        step, of_rank, rows = task
        group, settings, epoch = self._group, self._settings, step // self.epoch_steps
        if not len(of_rank):
            return RankBatch(None, None, 0.0, rows)
        random = np.random.default_rng([self._seed, epoch, step] + [group.rank] * (group.size > 1))
        dropout = IdDropout(random, settings.id_dropout, settings.value_dropout)
        batch, weight = loader.training(of_rank, epoch, dropout), None
        if self._weights is not None:
            weight = torch.from_numpy(self._weights[np.searchsorted(self._order.train, of_rank)])
        return moved(RankBatch(batch, weight, len(of_rank) / rows, rows), self._device)


def _training_weights(dataset: Dataset, train: np.ndarray, recency: float) -> np.ndarray | None:
    """The weight of each training row, with a mean of 1; or None if all are equal."""
    weights = None if dataset.log.weight is None else dataset.log.weight[train]
    if recency and dataset.settings.timed:
        fading = np.exp(np.linspace(-recency, 0, len(train), dtype=np.float32))
        weights = fading if weights is None else weights * fading
    return None if weights is None else weights / weights.mean()
