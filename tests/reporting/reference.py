"""Slow figures of a table with user, page, label, score and weight, from scikit-learn."""

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, ndcg_score, roc_auc_score


def _auc(rows):
    return roc_auc_score(rows["label"], rows["score"], sample_weight=rows["weight"])


_IN_A_PAGE = {
    "page_auc": _auc,
    "page_ndcg": lambda rows: ndcg_score([rows["label"] * rows["weight"]], [rows["score"]], k=10),
    "page_mrr": lambda rows: 1 / (rows["score"] >= rows["score"][rows["label"] == 1].max()).sum(),
}


def _mixed(rows, key):
    return [own for _, own in rows.groupby(key) if own["label"].nunique() == 2]


def slow_pages(name, rows):
    """The user, the figure and the weight of each page with both labels. MRR allows no ties."""
    lines = [
        (own["user"].iloc[0], _IN_A_PAGE[name](own), own["weight"][own["label"] == 1].mean())
        for own in _mixed(rows, "page")
    ]
    return pd.DataFrame(lines, columns=["user", "value", "weight"])


def slow_figure(name, rows):
    """A negative user stands for nobody."""
    weight = rows["weight"]
    if name in _IN_A_PAGE:
        pages = slow_pages(name, rows)
        return np.average(pages["value"], weights=pages["weight"])
    if name == "gauc":
        users = _mixed(rows[rows["user"] >= 0], "user")
        return np.average([_auc(own) for own in users], weights=[o["weight"].sum() for o in users])
    if name == "logloss":
        return log_loss(rows["label"], rows["score"], sample_weight=weight)
    if name == "calibration":
        return (weight @ rows["score"]) / (weight @ rows["label"])
    if name == "calibration_error":
        tied = rows.assign(gap=weight * (rows["score"] - rows["label"])).groupby("score").sum()
        tenth = (tied["weight"].cumsum() - tied["weight"]) * 10 // weight.sum()
        return tied["gap"].groupby(tenth).sum().abs().sum() / weight.sum()
    return _auc(rows)


def redrawn(rows, random, times):
    """Tables of users drawn with replacement. Each copy of a user or a page is a new one."""
    users = [own for _, own in rows.groupby("user")]
    for _ in range(times):
        drawn = [users[k] for k in random.integers(len(users), size=len(users))]
        yield pd.concat(
            own.assign(user=np.sign(own["user"]) * (k + 1), page=own["page"] * len(users) + k)
            for k, own in enumerate(drawn)
        )
