"""Which rows each step trains on. That follows from the seed and the step's number alone."""

import math

import numpy as np

from gmtctr.batches.loader import Loader
from gmtctr.batches.pages import Pages
from gmtctr.data.dataset import TRAIN
from gmtctr.training.distributed.process_group import ProcessGroup
from gmtctr.training.feeding.downsampling import thinned
from gmtctr.training.settings import TrainerSettings

_MIN_STEPS_PER_EPOCH = 32  # a log too small for that gets smaller batches


class RowOrder:
    """Shuffles the training rows for each epoch, or their pages if the loader goes by page."""

    def __init__(
        self, loader: Loader, settings: TrainerSettings, seed: int, group: ProcessGroup
    ) -> None:
        self._log, self._rate = loader.dataset.log, settings.negative_rate
        self._seed, self._group, self._loader = seed, group, loader
        self._order: np.ndarray
        self._spans: np.ndarray | None = None
        self.train = self._log.rows_of(TRAIN).astype(np.int32 if len(self._log) < 2**31 else int)
        self._pages = Pages.of(self._log, self.train) if loader.by_page else None
        self.epoch_rows = self._shuffle(0)  # every epoch has as many
        fewest = max(self.epoch_rows // _MIN_STEPS_PER_EPOCH, 16)
        rows = min(settings.batch_size * group.size, fewest)
        self._size = max(round(rows * len(self._order) / self.epoch_rows), 1)  # rows, or pages
        self.epoch_steps = math.ceil(len(self._order) / self._size)

    def rows_of(self, step: int) -> tuple[np.ndarray, int]:
        """This rank's rows of a step, and the number of rows of all ranks together."""
        epoch, number = divmod(step, self.epoch_steps)
        if epoch != self._epoch:
            del self._order  # or two would be in memory at once
            self._shuffle(epoch)
        if self._spans is None:
            self._spans = self._cut()
        units = self._order[slice(*self._spans[number])]
        of_rank = units[self._group.rank :: self._group.size]
        return self._rows(of_rank).astype(np.int64), len(self._rows(units))

    def _cut(self) -> np.ndarray:
        """Each step's start and end in the order. With folds, a step keeps to one if it can."""
        bounds = np.r_[0 : len(self._order) : self._size, len(self._order)]
        if not (self._loader.view and self._loader.view.folds):
            return np.column_stack([bounds[:-1], bounds[1:]])
        pages = self._pages
        folds = self._loader.folds_of(
            pages.rows[pages.offsets[self._order]] if pages else self._order
        )
        self._order = self._order[np.argsort(folds, kind="stable")]
        changes = np.cumsum(np.bincount(folds))
        nearest = np.rint(changes / self._size).astype(int)
        inner = (nearest > 0) & (nearest < len(bounds) - 1) & (changes < len(folds))
        bounds[nearest[inner]] = changes[inner]
        random = np.random.default_rng([self._seed, self._epoch, 1])
        return random.permutation(np.column_stack([bounds[:-1], bounds[1:]]))

    def _rows(self, units: np.ndarray) -> np.ndarray:
        if self._pages is None:
            return units
        rows = self._pages.rows_of(units)
        return rows[self._kept[rows]]

    def _shuffle(self, epoch: int) -> int:
        """Returns the number of rows that the epoch trains on."""
        self._epoch, random = epoch, np.random.default_rng([self._seed, epoch])
        self._spans = None
        kept = thinned(self.train, self._log.label, self._rate, random)
        if self._pages is None:
            self._order = random.permutation(kept)
        else:
            self._order = random.permutation(len(self._pages.offsets) - 1)
            self._kept = np.zeros(len(self._log), bool)
            self._kept[kept] = True
        return len(kept)
