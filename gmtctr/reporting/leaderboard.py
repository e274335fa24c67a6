"""One line for each contender: its figures over seeds, and how it stands against a baseline."""

from typing import Any

import numpy as np
import pandas as pd

from gmtctr.data.times import parse_duration
from gmtctr.reporting.collect import Contender, Contest
from gmtctr.reporting.paired import difference, resampled_aucs


def choose_baseline(contest: Contest, name: str | None) -> tuple[Contender, str]:
    """The baseline, and the reason for choosing it."""
    for contender in contest.contenders:
        if contender.name == name:
            return contender, "as chosen"
    for contender in contest.contenders:
        if not contender.runs:
            return contender, "the scores in the log"
    best = max(contest.contenders, key=lambda c: np.nan_to_num(c.metric("valid", "auc").mean()))
    return best, "the best on validation rows"


def leaderboard(contest: Contest, baseline: Contender) -> pd.DataFrame:
    lines = [_line(contest, contender) for contender in contest.contenders]
    if len(lines) > 1:
        user = _users(contest)
        aucs = {
            contender.name: [resampled_aucs(contest.label, s, user) for s in contender.scores]
            for contender in contest.contenders
        }
        for line in lines:
            if line["model"] == baseline.name:
                line["verdict"] = "baseline"
            elif gap := difference(aucs[line["model"]], aucs[baseline.name], int(user.max()) + 1):
                line |= {
                    "difference": gap.mean,
                    "low": gap.low,
                    "high": gap.high,
                    "verdict": gap.verdict,
                }
    return pd.DataFrame(lines)


def _users(contest: Contest) -> np.ndarray:
    """Each row's user as a number from 0. A row with no known user is a user of its own."""
    if "user" not in contest.rows:
        return np.arange(len(contest.rows))
    ids = contest.rows["user"].astype("string").fillna("").str.strip()
    codes = pd.factorize(ids)[0]
    alone = ids.isin(["", *contest.runs[0].config["data"]["anonymous"]]).to_numpy()
    return np.unique(np.where(alone, -1 - np.arange(len(ids)), codes), return_inverse=True)[1]


def _history(contender: Contender) -> str:
    if not contender.runs:
        return "unknown"
    metrics = contender.runs[0].metrics
    late = f", {metrics['delay']} late" if parse_duration(metrics["delay"]) else ""
    return metrics["visibility"] + late if metrics["reads_history"] else "none"


def _line(contest: Contest, contender: Contender) -> dict[str, Any]:
    first = contest.runs[0].metrics
    auc, logloss = contender.test("auc"), contender.test("logloss")
    return {
        "test_rows": first["rows"]["test"],
        "model": contender.name,
        "seeds": len(contender.runs),
        "auc": auc.mean(),
        "auc_sd": auc.std(),
        "logloss": logloss.mean(),
        "logloss_sd": logloss.std(),
        "gauc": contender.test("gauc").mean(),
        "calibration": contender.test("calibration").mean(),
        "valid_auc": contender.metric("valid", "auc").mean(),
        "difference": np.nan,
        "low": np.nan,
        "high": np.nan,
        "verdict": "",
        "history": _history(contender),
        "sampled_negatives": first["sampled_negatives"],
        "parameters": contender.metric("parameters").mean(),
        "train_seconds": contender.metric("train_seconds").mean(),
    }
