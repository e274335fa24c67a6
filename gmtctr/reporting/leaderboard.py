"""One line for each contender: its figures over seeds, and how it stands against a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gmtctr.errors import InputError, suggest
from gmtctr.reporting.collect import Contest, contests, find_runs
from gmtctr.reporting.paired import difference, resampled_aucs
from gmtctr.runs.folder import Run


@dataclass(frozen=True)
class Report:
    table: pd.DataFrame  # a line a contender; only lines of one `contest` share test rows
    slices: pd.DataFrame  # test AUC by how much history the user or the item has
    failures: dict[str, str]  # the cause, for each job that left no run


def build_report(folder: Path, baseline: str | None = None) -> Report:
    """With no `baseline`, the best contender on validation rows is the one."""
    runs, failures = find_runs(folder)
    if not runs:
        causes = "".join(f"\n{name} failed: {cause}" for name, cause in failures.items())
        raise InputError(f"{folder} holds no finished run.{causes}")
    found = contests(runs)
    names = dict.fromkeys(name for contest in found for name in contest.contenders)
    if baseline is not None and baseline not in names:
        raise InputError(f"baseline: no model '{baseline}' in {folder}. {suggest(baseline, names)}")
    lines, slices = [], []
    for number, contest in enumerate(found):
        lines += [{"contest": number} | line for line in _lines(contest, baseline)]
        for name, own in contest.contenders.items():
            for part, figures in own[0].metrics["test"]["slices"].items():
                auc = _over_seeds(own, "test", "slices", part, "auc").mean()
                slices.append(
                    {
                        "contest": number,
                        "model": name,
                        "slice": part,
                        "rows": figures["rows"],
                        "auc": auc,
                    }
                )
    table = pd.DataFrame(lines).sort_values(["contest", "auc"], ascending=[True, False])
    columns = ["contest", "model", "slice", "rows", "auc"]
    return Report(table.reset_index(drop=True), pd.DataFrame(slices, columns=columns), failures)


def _over_seeds(runs: Sequence[Run], *keys: str) -> pd.Series:
    values: list[Any] = [run.metrics for run in runs]
    for key in keys:
        values = [value[key] for value in values]
    return pd.Series(values, dtype=float)


def _lines(contest: Contest, baseline: str | None) -> list[dict[str, Any]]:
    lines = {name: _line(name, runs) for name, runs in contest.contenders.items()}
    if len(lines) > 1:
        if baseline not in lines:
            baseline = max(lines, key=lambda name: np.nan_to_num(lines[name]["valid_auc"]))
        label, user = contest.rows["label"].to_numpy(), _users(contest)
        aucs = {
            name: [
                resampled_aucs(label, run.predictions()["score"].to_numpy(), user) for run in runs
            ]
            for name, runs in contest.contenders.items()
        }
        for name, line in lines.items():
            if name == baseline:
                line["verdict"] = "baseline"
            elif gap := difference(aucs[name], aucs[str(baseline)], int(user.max()) + 1):
                line |= {
                    "difference": gap.mean,
                    "low": gap.low,
                    "high": gap.high,
                    "verdict": gap.verdict,
                }
    return list(lines.values())


def _users(contest: Contest) -> np.ndarray:
    """Users numbered from 0. A row with no user, or an anonymous one, stands alone."""
    if "user" not in contest.rows:
        return np.arange(len(contest.rows))
    ids = contest.rows["user"].astype("string").fillna("").str.strip()
    anonymous = next(iter(contest.contenders.values()))[0].config["data"]["anonymous"]
    codes = pd.factorize(ids)[0]
    alone = ids.isin(["", *anonymous]).to_numpy()
    return np.unique(np.where(alone, -1 - np.arange(len(ids)), codes), return_inverse=True)[1]


def _line(name: str, runs: Sequence[Run]) -> dict[str, Any]:
    first = runs[0].metrics
    auc, logloss = _over_seeds(runs, "test", "auc"), _over_seeds(runs, "test", "logloss")
    late = "" if first["delay"] in ("0", "0s") else f", {first['delay']} late"
    return {
        "data": first["data"],
        "test_rows": first["rows"]["test"],
        "model": name,
        "seeds": len(runs),
        "auc": auc.mean(),
        "auc_sd": auc.std(),
        "logloss": logloss.mean(),
        "logloss_sd": logloss.std(),
        "gauc": _over_seeds(runs, "test", "gauc").mean(),
        "calibration": _over_seeds(runs, "test", "calibration").mean(),
        "valid_auc": _over_seeds(runs, "valid", "auc").mean(),
        "difference": np.nan,
        "low": np.nan,
        "high": np.nan,
        "verdict": "",
        "history": first["visibility"] + late if first["reads_history"] else "none",
        "sampled_negatives": first["sampled_negatives"],
        "parameters": first["parameters"],
        "train_seconds": _over_seeds(runs, "train_seconds").mean(),
    }
