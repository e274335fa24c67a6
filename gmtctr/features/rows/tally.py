"""How many impressions a node has had, since when, and the means of all and of the latest."""

import numpy as np

from gmtctr.compiled import accessor, kernel
from gmtctr.features.block import (
    ROW_BLOCKS,
    Block,
    Source,
    Subjects,
    ahead,
    copy_columns,
    declare,
    seen_of,
)
from gmtctr.graph.store.history import (
    History,
    Seen,
    count_of,
    has_label_times,
    mean_of,
    prefetch_last,
    prefetch_sum,
    scaled_age,
    scaled_count,
    signals_at,
    sum_of,
    sum_without_last,
)
from gmtctr.prefetch import prefetch

LAST = (1, 3, 10, 30)


@declare(ROW_BLOCKS)
def tally(source: Source) -> Block:
    mean, last = source.per_signal("mean"), source.per_signal(*(f"last{n}" for n in LAST))
    return Block(_fill, count=["count"], idle=["idle"], tenure=["tenure"], mean=mean, last=last)


@accessor
def _latest_means(history: History, seen: Seen, out: np.ndarray) -> None:
    """For each count of `LAST`, the mean of each signal over that many latest impressions."""
    signals, size = history.signal.shape[1], count_of(seen)
    if not has_label_times(history):
        for s in range(signals):
            whole = sum_of(history, seen, s)
            for i, n in enumerate(LAST):
                latest = whole - sum_without_last(history, seen, n, s)
                out[i * signals + s] = latest / (min(size, n) + 1)
        return
    # Running sums of arrivals are in another order, so the entries are read one by one.
    sums, read = out[(len(LAST) - 1) * signals :], 0
    for i, n in enumerate(LAST):
        while read < min(size, n):
            read += 1
            values = signals_at(history, seen.end - read, seen.horizon)
            for s in range(np.uint64(signals)):
                sums[s] += values[s]
        for s in range(signals):
            out[i * signals + s] = sums[s] / (read + 1)


@kernel
def _fill(
    subjects: Subjects, out: np.ndarray, count: int, idle: int, tenure: int, mean: int, last: int
) -> None:
    history, signals = subjects.history, subjects.history.signal.shape[1]
    for k, line in enumerate(out):
        coming = seen_of(subjects, ahead(k, len(out), 4))
        prefetch_sum(history, coming)
        prefetch_last(history, coming, LAST)
        prefetch(history.time, coming.start)
        prefetch(history.time, coming.end - 1)
        twin = subjects.twin[k]
        if twin >= 0:
            line[count], line[idle] = out[twin, count], out[twin, idle]
            line[tenure] = out[twin, tenure]
            copy_columns(out, twin, k, mean, signals)
            copy_columns(out, twin, k, last, len(LAST) * signals)
            continue
        seen, now = seen_of(subjects, k), subjects.roots.time[subjects.row[k]]
        size = count_of(seen)
        line[count] = scaled_count(size)
        line[idle] = 2 * scaled_age(history, now - history.time[seen.end - 1]) - 2 if size else 0.5
        line[tenure] = 2 * scaled_age(history, now - history.time[seen.start]) if size else 0
        for s in range(signals):
            line[mean + s] = mean_of(history, seen, s)
        _latest_means(history, seen, line[last:])
