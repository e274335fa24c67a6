"""How many impressions a node has had, since when, and the means of all and of the latest."""

import numpy as np

from gmtctr.compiled import kernel
from gmtctr.features.block import ROW_BLOCKS, Block, Source, Subjects, ahead, declare
from gmtctr.graph.store.history import mean_of, prefetch_sum, scaled_age, scaled_count, sum_of_last

_LAST = (1, 3, 10, 30)


@declare(ROW_BLOCKS)
def tally(source: Source) -> Block:
    mean, last = source.per_signal("mean"), source.per_signal(*(f"last{n}" for n in _LAST))
    return Block(_fill, count=["count"], idle=["idle"], tenure=["tenure"], mean=mean, last=last)


@kernel
def _fill(
    subjects: Subjects, out: np.ndarray, count: int, idle: int, tenure: int, mean: int, last: int
) -> None:
    history, signals = subjects.history, subjects.history.signal.shape[1]
    for k, line in enumerate(out):
        for n in (0, *_LAST):
            prefetch_sum(history, subjects.end[ahead(k, len(out), 4)] - n)
        start, end, now = subjects.start[k], subjects.end[k], subjects.roots.time[subjects.row[k]]
        size = end - start
        line[count] = scaled_count(size)
        line[idle] = 2 * scaled_age(history, now - history.time[end - 1]) - 2 if size else 0.5
        line[tenure] = 2 * scaled_age(history, now - history.time[start]) if size else 0
        for s in range(signals):
            line[mean + s] = mean_of(history, start, end, s)
            for i, n in enumerate(_LAST):
                recent = sum_of_last(history, start, end, n, s)
                line[last + i * signals + s] = recent / (min(size, n) + 1)
