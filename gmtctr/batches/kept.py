"""Keeps the validation batches of a run, which no epoch changes."""

from collections.abc import Callable, Hashable

from gmtctr.batches.batch import Batch
from gmtctr.batches.transfer import tensors_of
from gmtctr.memory import usable_memory

MOST_BYTES = 5e8


class KeptBatches:
    """The first batches that fit. Threads may share it, and then each may keep one too many."""

    def __init__(self) -> None:
        self._batches: dict[Hashable, Batch] = {}
        self._room = min(MOST_BYTES, usable_memory() / 20)

    def get(self, key: Hashable, fill: Callable[[], Batch]) -> Batch:
        if (batch := self._batches.get(key)) is None:
            batch = fill()
            if (size := sum(tensor.nbytes for tensor in tensors_of(batch))) <= self._room:
                self._batches[key], self._room = batch, self._room - size
        return batch
