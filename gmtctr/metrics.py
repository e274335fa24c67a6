"""How good scores are. A figure that the rows cannot give is None."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

_CALIBRATION_BINS = 10


def auc(label: np.ndarray, score: np.ndarray) -> float | None:
    positives = int(label.sum())
    if positives in (0, len(label)):
        return None
    wins = rankdata(score)[label == 1].sum() - positives * (positives + 1) / 2
    return float(wins / positives / (len(label) - positives))


def log_loss(label: np.ndarray, score: np.ndarray) -> float:
    chance = np.where(label == 1, score, 1 - score.astype(np.float64))
    return float(-np.log(chance.clip(min=1e-15)).mean())


def grouped_auc(label: np.ndarray, score: np.ndarray, user: np.ndarray) -> float | None:
    """The AUC of each user who has both labels, weighted by their number of rows."""
    rows = pd.DataFrame({"user": user, "label": label.astype(int), "score": score})
    rows["won"] = rows.groupby("user")["score"].rank() * rows["label"]
    users = rows.groupby("user").agg(n=("label", "size"), p=("label", "sum"), won=("won", "sum"))
    n, p, won = users[(users.p > 0) & (users.p < users.n)].to_numpy().T
    return float(np.average((won - p * (p + 1) / 2) / p / (n - p), weights=n)) if len(n) else None


def calibration_error(label: np.ndarray, score: np.ndarray) -> float:
    """The mean gap between score and click rate, over ten bins of equal size by score."""
    bins = (rankdata(score, "min") - 1) * _CALIBRATION_BINS // len(score)
    return float(np.abs(np.bincount(bins.astype(int), score - label)).sum() / len(score))


def summarise(label: np.ndarray, score: np.ndarray) -> dict[str, Any]:
    figures: dict[str, Any] = {"rows": len(label), "auc": auc(label, score)}
    if figures["auc"] is None:
        figures["auc_missing"] = "the rows have one label only" if len(label) else "no rows"
    return figures | {
        "logloss": log_loss(label, score) if len(label) else None,
        "calibration": float(score.sum() / label.sum()) if label.any() else None,
        "calibration_error": calibration_error(label, score) if len(label) else None,
    }
