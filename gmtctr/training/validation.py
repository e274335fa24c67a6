"""The figures on validation rows by which training stops."""

import math

import numpy as np
from scipy.special import expit, logit

from gmtctr.data.dataset import Log
from gmtctr.metrics import auc, log_loss, page_auc

Figures = dict[str, float | None]


def figures_of(log: Log, rows: np.ndarray, target: int, score: np.ndarray) -> Figures:
    """The figures of one target, over those of the rows whose label is known."""
    label = log.labels_of(target)[rows]
    label, score, rows = label[label >= 0], score[label >= 0], rows[label >= 0]
    if log.offset is not None:
        score = expit(logit(score) + log.offset[rows])
    weight = None if log.weight is None else log.weight[rows]
    loss = log_loss(label, score, weight) if len(rows) else 0.0
    figures = {"auc": auc(label, score, weight), "logloss": loss}
    if log.page is not None:
        figures["page_auc"] = page_auc(label, score, log.page[rows], weight)
    return figures


def metric_of(figures: Figures, monitor: str) -> float:
    """The monitored figure, so that higher is better. Log loss stands in for a missing AUC."""
    areas = [area for area in (figures.get("page_auc"), figures["auc"]) if area is not None]
    if areas and monitor != "logloss":
        return sum(areas) / len(areas) if monitor == "both" else areas[0]
    return -math.inf if figures["logloss"] is None else -figures["logloss"]
