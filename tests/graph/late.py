"""Random worlds whose labels arrive late, and which have two kinds of event."""

from dataclasses import replace

import numpy as np

from gmtctr.data.dataset import NOBODY, TRAIN, Relation
from gmtctr.graph.store.build import build_graph
from tests.graph.worlds import END, START, VALID

WINDOW = 12
KINDS = ("event.cart", "event.buy")


def rows_of(log, rows):
    def taken(values):
        return values[rows] if isinstance(values, np.ndarray) else values and values.take(rows)

    return replace(log, **{name: taken(values) for name, values in vars(log).items()})


def blanked(log, rows):
    """The log with no click and no outcomes in these rows, which are a mask."""
    numbers = np.where(rows[:, None], 0, log.outcomes.numbers)
    outcomes = replace(log.outcomes, numbers=numbers)
    return replace(log, label=np.where(rows, 0, log.label), outcomes=outcomes)


def relabelled(log, rows, random, since):
    """The log with other labels, outcomes and label times in these rows, none before `since`."""
    numbers = log.outcomes.numbers.copy()
    numbers[rows] = random.normal(size=numbers[rows].shape)
    label_time = np.maximum(log.time, since) + random.integers(WINDOW, size=len(log))
    log = replace(
        log,
        label=np.where(rows, 1 - log.label, log.label),
        outcomes=replace(log.outcomes, numbers=numbers),
        label_time=np.where(rows, label_time, log.label_time),
    )
    return blanked(log, rows & (random.random(len(log)) < 0.3))


def with_label_times(dataset, seed, twins=True):
    """Some labels come at once, and some negatives have no outcomes. Training ends as it should.

    Twins are rows with the same user, item and time.
    """
    random, log = np.random.default_rng(seed), dataset.log
    if not twins:
        keys = np.column_stack([log.time, log.user, log.item])
        log = rows_of(log, np.unique(keys, axis=0, return_index=True)[1])
    label_time = log.time + np.where(log.label == 1, random.integers(WINDOW, size=len(log)), WINDOW)
    part = np.where((log.part == TRAIN) & (log.time + WINDOW >= VALID), -1, log.part)
    log = replace(log, label_time=label_time, part=part)
    log = blanked(log, (log.label == 0) & (random.random(len(log)) < 0.5))

    def events(name):
        named = np.flatnonzero((log.user != NOBODY) & (log.item != NOBODY))
        rows, time = random.choice(named[::4], 70), random.integers(START, END, 70)
        twice = np.r_[:70, :5]  # the same pair at the same time
        ends = log.user[rows[twice]], log.item[rows[twice]]
        return Relation(name, ("user", "item"), None, *ends, time[twice])

    return replace(dataset, log=log, relations=(*dataset.relations, *map(events, KINDS)))


def graph_of(dataset, recipe):
    return build_graph(dataset, recipe).read_only()
