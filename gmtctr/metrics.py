"""How good scores are. A figure that the rows cannot give is None."""

from typing import Any

import numpy as np
import pandas as pd

_CALIBRATION_BINS = 10
_GROUPED_ROWS = 2**20  # that are ranked at a time


def auc(label: np.ndarray, score: np.ndarray) -> float | None:
    positives = int(label.sum())
    if positives in (0, len(label)):
        return None
    if np.isnan(score).any():
        return np.nan
    clicked, others = score[label == 1], score[label != 1]
    clicked.sort()
    others.sort()
    wins = sum(int(others.searchsorted(clicked, side).sum()) for side in ("left", "right")) / 2
    return wins / positives / (len(label) - positives)


def as_sampled(score: np.ndarray, negative_rate: float) -> np.ndarray:
    """The chance of a click among rows that keep only this share of the negatives."""
    return score if negative_rate == 1 else score / (score + (1 - score) * negative_rate)


def log_loss(label: np.ndarray, score: np.ndarray) -> float:
    chance = np.where(label == 1, score, 1 - score.astype(np.float64))
    return float(-np.log(chance.clip(min=1e-15)).mean())


def grouped_auc(label: np.ndarray, score: np.ndarray, user: np.ndarray) -> float | None:
    """The AUC of each user who has both labels, weighted by their number of rows."""
    shares = len(user) // _GROUPED_ROWS + 1
    share = pd.util.hash_array(user) % shares
    owns = (share == number for number in range(shares))
    found = [_wins_by_user(label[own], score[own], user[own]) for own in owns]
    n, p, won = np.concatenate(found).T
    return float(np.average((won - p * (p + 1) / 2) / p / (n - p), weights=n)) if len(n) else None


def _wins_by_user(label: np.ndarray, score: np.ndarray, user: np.ndarray) -> np.ndarray:
    """For each user who has both labels: their rows, their clicks, and the ranks of those."""
    rows = pd.DataFrame({"user": user, "label": label.astype(int), "score": score})
    rows["won"] = rows.groupby("user")["score"].rank() * rows["label"]
    users = rows.groupby("user").agg(n=("label", "size"), p=("label", "sum"), won=("won", "sum"))
    return users[(users.p > 0) & (users.p < users.n)].to_numpy()


def calibration_error(label: np.ndarray, score: np.ndarray) -> float:
    """The mean gap between score and click rate, over ten bins of equal size by score."""
    sizes = -(-np.arange(1, _CALIBRATION_BINS) * len(score) // _CALIBRATION_BINS)
    bins = np.searchsorted(np.sort(score)[sizes - 1], score)  # equal scores stay together
    return float(np.abs(np.bincount(bins, score - label)).sum() / len(score))


def summarise(label: np.ndarray, score: np.ndarray) -> dict[str, Any]:
    figures: dict[str, Any] = {"rows": len(label), "auc": auc(label, score)}
    if figures["auc"] is None:
        figures["auc_missing"] = "the rows have one label only" if len(label) else "no rows"
    return figures | {
        "logloss": log_loss(label, score) if len(label) else None,
        "calibration": float(score.sum() / label.sum()) if label.any() else None,
        "calibration_error": calibration_error(label, score) if len(label) else None,
    }
