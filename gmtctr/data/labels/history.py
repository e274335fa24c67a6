"""Keeps a data set's labels and its events in step, when either has gained or lost some."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gmtctr.data.dataset import TEST, TRAIN, UNSCORED, VALID, Dataset, Log, Relation
from gmtctr.data.labels.events import PositiveEvents, Shown, event_relation
from gmtctr.data.labels.targets import window_end
from gmtctr.data.schema import DataSettings
from gmtctr.data.times import EARLIEST, LATEST
from gmtctr.io.chunks import in_chunks, numbered, where_true


def target_relations(log: Log, data: DataSettings) -> list[Relation]:
    """A further target with a time of its own is history too, as events of its own kind."""
    if data.event or log.target_time is None:
        return []
    relations = []
    for number in data.timed_targets:
        time = log.target_time[:, number - 1]
        rows = where_true(log.is_edge & (time < LATEST))
        name = data.target_names[number]
        relations.append(event_relation(name, log.user[rows], log.item[rows], time[rows]))
    return relations


def with_copies(log: Log, rows: np.ndarray) -> tuple[Log, np.ndarray, np.ndarray]:
    """Lets history and training differ on these rows: each keeps its part, and a copy is its edge.

    Returns the new log, the old row behind each new one, and the copies. Each follows its original.
    """
    source = np.insert(numbered(len(log)), rows + 1, rows)
    doubled, copies = log.take(source), rows + 1 + np.arange(len(rows))
    doubled.is_edge[copies - 1], doubled.part[copies] = False, UNSCORED
    return doubled, source, copies


def reconciled(dataset: Dataset) -> tuple[Dataset, np.ndarray | None]:
    """The data set with the labels that its events give, or the events that its targets give.

    If rows had to be added, it also returns the old row behind each new one.
    """
    log, data, source = dataset.log, dataset.settings, None
    if not data.event:
        relations = {r.name: r for r in (*dataset.relations, *target_relations(log, data))}
        return replace(dataset, relations=tuple(relations.values())), None
    target = data.all_targets[0]
    arrives = PositiveEvents.among(dataset.relations, target).arrivals(Shown.of(log))
    # The scale of the graph's signals comes from the training rows, so those keep their labels.
    changed = log.is_edge & (log.part == TRAIN) & (log.label != (arrives < LATEST))
    if changed.any():
        log, source, _ = with_copies(log, where_true(changed))
        arrives = arrives[source]
    label = in_chunks(np.where, log.is_edge, (arrives < LATEST).view(np.int8), log.label)
    label_time = in_chunks(np.minimum, arrives, window_end(target, log.time))
    return replace(dataset, log=replace(log, label=label, label_time=label_time)), source


def latest_news(
    log: Log | None, events: Sequence[Relation], data: DataSettings, before: int = LATEST
) -> int:
    """The time of the latest impression, event or dated label. A window's end is no news."""
    found: list[tuple[np.ndarray | None, np.ndarray | bool]] = [(r.time, True) for r in events]
    if log:
        found.append((log.time, log.is_edge))
        if data.label_time:
            found.append((log.label_time, log.is_edge & (log.label == 1)))
        for k, target in enumerate(data.further_targets):
            if target.label_time and log.target_time is not None:
                found.append((log.target_time[:, k], log.is_edge))
    latest = (
        t.max(where=is_used & (t < before), initial=EARLIEST)
        for t, is_used in found
        if t is not None
    )
    return int(max(latest, default=EARLIEST))


def learnt_until(dataset: Dataset) -> int:
    """The latest time of which the training rows and their labels can tell."""
    log, data = dataset.log, dataset.settings
    last = int(log.time.max(where=log.part == TRAIN, initial=EARLIEST))
    if not data.has_late_labels:
        return last
    if data.split.hold_out or all(target.window for target in data.all_targets):
        return max(last, dataset.cutoff - 1)
    return latest_news(log, dataset.event_relations if data.event else [], data)


def used_until(dataset: Dataset) -> int:
    """Like `learnt_until`, with the validation rows, which choose the weights."""
    log, data = dataset.log, dataset.settings
    last = max(learnt_until(dataset), log.time.max(where=log.part == VALID, initial=EARLIEST))
    if data.has_late_labels and data.split.hold_out:  # their labels arrive until the test starts
        last = max(last, log.as_of.min(where=log.part == TEST, initial=LATEST) - 1)
    return int(last)
