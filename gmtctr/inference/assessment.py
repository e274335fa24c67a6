"""The figures for a set of labelled rows, overall and by how much history they have."""

from typing import Any

import numpy as np

from gmtctr.data.dataset import NOBODY, Dataset, Log
from gmtctr.data.lookup import paired
from gmtctr.io.chunks import in_chunks, spans
from gmtctr.metrics import as_sampled, group_mean, summarise, summarise_pages, weights_of


def earlier_rows(dataset: Dataset, node: np.ndarray, time: np.ndarray, role: str) -> np.ndarray:
    """How many logged rows each user or item had strictly before the given time."""
    log = dataset.log
    logged, counts = getattr(log, role), np.zeros(len(node), np.int64)
    ends = in_chunks(lambda times: np.searchsorted(log.time, times), time)  # of the earlier rows
    before = np.zeros(max(logged.max(), node.max(initial=0)) + 1, np.int64)  # in earlier chunks
    for span in spans(len(log)):
        edges = np.flatnonzero(log.is_edge[span])
        nodes = logged[span][edges]
        asked = np.flatnonzero((span.start < ends) & (ends <= span.stop) & (node != NOBODY))
        if len(asked):
            keys, nodes_asked = np.sort(paired(nodes, edges)), node[asked]
            bounds = np.searchsorted(
                keys,
                [
                    paired(nodes_asked, np.zeros_like(nodes_asked)),
                    paired(nodes_asked, ends[asked] - span.start),
                ],
            )
            counts[asked] = before[nodes_asked] + bounds[1] - bounds[0]
        np.add.at(before, nodes, 1)
    return counts


def assess(dataset: Dataset, log: Log, rows: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
    """`scores` has a column for the label and each further target, or is the label's alone."""
    data, columns = dataset.settings, columns_of(scores)
    slices = _slices(dataset, log, rows)
    figures = _figures(log, rows, 0, comparable(columns[0], data.negative_rate), slices)
    if len(columns) > 1:
        figures["targets"] = {
            target.name: _figures(log, rows, number, columns[number], slices)
            for number, target in enumerate(data.further_targets, start=1)
        }
    return figures


def columns_of(scores: np.ndarray) -> np.ndarray:
    """The scores of each target in turn."""
    return np.atleast_2d(scores.T)


def comparable(score: np.ndarray, negative_rate: float) -> np.ndarray:
    """The scores as the labels should bear them out. Those that are no chances stay as they are."""
    are_chances = score.min(initial=0) >= 0 and score.max(initial=1) <= 1
    return as_sampled(score, negative_rate) if are_chances else score


def _slices(dataset: Dataset, log: Log, rows: np.ndarray) -> dict[str, np.ndarray]:
    """New means no earlier row; sparse and active divide the others at their median."""
    slices = {}
    for role in dataset.settings.roots:
        seen = earlier_rows(dataset, getattr(log, role)[rows], log.as_of[rows], role)
        median = np.median(seen[seen > 0]) if seen.any() else 0
        slices[f"new {role}s"] = seen == 0
        slices[f"sparse {role}s"] = (seen > 0) & (seen <= median)
        slices[f"active {role}s"] = seen > median
    return slices


def _figures(
    log: Log, rows: np.ndarray, target: int, score: np.ndarray, slices: dict[str, np.ndarray]
) -> dict[str, Any]:
    """The figures of one target, on the rows whose window for it has closed."""
    label, user, weight = log.labels_of(target)[rows], log.user[rows], weights_of(log.weight, rows)
    closed = label >= 0

    def summary(inside: np.ndarray) -> dict[str, Any]:
        scored = label[inside], score[inside]
        figures = summarise(*scored, weights_of(weight, inside))
        if log.page is not None:
            figures |= summarise_pages(*scored, log.page[rows[inside]], weights_of(weight, inside))
        return figures

    named = closed & (user != NOBODY)
    gauc = group_mean("gauc", label[named], score[named], user[named], weights_of(weight, named))
    by_slice = {name: summary(closed & inside) for name, inside in slices.items()}
    return summary(closed) | {"gauc": gauc, "slices": by_slice}
