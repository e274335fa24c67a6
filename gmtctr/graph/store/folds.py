"""Lets each training row of an untimed log see most of the other training rows.

Their random order stands in for time, so on average a row would see half of them, while held-out
rows see all. The order is therefore cut into folds. Each fold has a graph of its own, in which the
order is rotated so that this fold comes last. A row still sees only the rows before it.
"""

from dataclasses import replace

import numpy as np

from gmtctr.data.dataset import NOBODY, Dataset, among_pairs
from gmtctr.data.times import LATEST


def fold_bounds(dataset: Dataset, folds: int) -> list[int]:
    """The place in the order at which each fold starts, and then where the last one ends.

    The rows of a page share their place, so no page is divided.
    """
    order = dataset.log.time[dataset.log.is_edge]
    starts = order[np.arange(1, folds) * len(order) // folds]
    return [0, *np.unique(starts[starts > order[0]]).tolist(), int(order[-1]) + 1]


def rotated(dataset: Dataset, start: int, end: int, period: int) -> Dataset:
    """The data set whose training order ends with the fold `start:end`, and wraps at `period`.

    It serves only to build a graph: its log is no longer sorted by time.
    """
    log, entities = dataset.log, dict(dataset.entities)
    time = np.where(log.time < period, (log.time - end) % period, log.time)
    if not dataset.settings.labelled:
        # No sampled negative has an edge of its own pair, so a repeat would mark a positive.
        in_fold = log.is_edge & (start <= log.time) & (log.time < end)
        repeats = among_pairs(log.user, log.item, log.user[in_fold], log.item[in_fold]) >= 0
        log = replace(log, is_edge=log.is_edge & ~(repeats & (log.time >= end)))
    for role in dataset.settings.roots:
        birth = np.where(entities[role].birth < 0, entities[role].birth, LATEST)  # the history's
        np.minimum.at(birth, getattr(log, role)[log.is_edge], time[log.is_edge])
        birth[NOBODY] = LATEST
        entities[role] = replace(entities[role], birth=birth)
    return replace(dataset, log=replace(log, time=time), entities=entities)
