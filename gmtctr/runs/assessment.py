"""The figures for a set of labelled rows, overall and by how much history they have."""

from typing import Any

import numpy as np
import pandas as pd

from gmtctr.data.dataset import NOBODY, Dataset, Log
from gmtctr.metrics import grouped_auc, summarise


def earlier_rows(dataset: Dataset, node: np.ndarray, time: np.ndarray, role: str) -> np.ndarray:
    """How many logged rows each user or item had strictly before the given time."""
    log = dataset.log
    logged = pd.DataFrame({"node": getattr(log, role)[log.is_edge], "time": log.time[log.is_edge]})
    logged["rows"] = logged.groupby("node").cumcount() + 1
    asked = pd.DataFrame({"node": node, "time": time}).sort_values("time", kind="stable")
    found = pd.merge_asof(asked, logged, on="time", by="node", allow_exact_matches=False)
    counts = found["rows"].set_axis(asked.index).sort_index().fillna(0).to_numpy()
    return np.where(node == NOBODY, 0, counts)


def assess(dataset: Dataset, log: Log, rows: np.ndarray, score: np.ndarray) -> dict[str, Any]:
    """New means no earlier row; sparse and active divide the others at their median."""
    label, roots = log.label[rows], dataset.settings.roots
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
