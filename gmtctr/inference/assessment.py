"""The figures for a set of labelled rows, overall and by how much history they have."""

from typing import Any

import numpy as np

from gmtctr.data.dataset import NOBODY, Dataset, Log
from gmtctr.io.chunks import in_chunks, spans
from gmtctr.metrics import as_sampled, grouped_auc, summarise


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
            keys, own = np.sort(nodes.astype(np.int64) << 32 | edges), node[asked].astype(np.int64)
            bounds = np.searchsorted(keys, [own << 32, own << 32 | ends[asked] - span.start])
            counts[asked] = before[own] + bounds[1] - bounds[0]
        np.add.at(before, nodes, 1)
    return counts


def assess(dataset: Dataset, log: Log, rows: np.ndarray, score: np.ndarray) -> dict[str, Any]:
    """New means no earlier row; sparse and active divide the others at their median."""
    label, roots = log.label[rows], dataset.settings.roots
    if score.min(initial=0) >= 0 and score.max(initial=1) <= 1:
        score = as_sampled(score, dataset.settings.negative_rate)
    figures = summarise(label, score)
    named = log.user[rows] != NOBODY
    figures["gauc"] = grouped_auc(label[named], score[named], log.user[rows][named])
    figures["slices"] = {}
    for role in roots:
        seen = earlier_rows(dataset, getattr(log, role)[rows], log.time[rows], role)
        median = np.median(seen[seen > 0]) if seen.any() else 0
        slices = {
            "new": seen == 0,
            "sparse": (seen > 0) & (seen <= median),
            "active": seen > median,
        }
        for name, inside in slices.items():
            figures["slices"][f"{name} {role}s"] = summarise(label[inside], score[inside])
    return figures
