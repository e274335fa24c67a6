"""Test AUC when feedback comes late, from what `evaluate` has stored."""

from collections import defaultdict

import pandas as pd

from gmtctr.data.times import parse_duration
from gmtctr.reporting.collect import Contender, Contest
from gmtctr.runs.folder import Run

USUAL = ("1m", "1h", "1d")
_UNITS = ("d", "h", "m", "s", "ms", "us")


def feels_delay(run: Run) -> bool:
    return run.metrics["reads_history"] and run.metrics["visibility"] != "untimed"


def delay_table(contest: Contest) -> pd.DataFrame:
    """The AUC at each delay of each model that reads history, or NaN if a seed lacks it."""
    stored = {c.name: _stored(c) for c in contest.models if feels_delay(c.runs[0])}
    keys = {key for own in stored.values() for key in own}
    keys |= {(False, parse_duration(delay)) for delay in USUAL}
    lines = [
        ("frozen" if frozen else "rolling", _spelt(delay), name, own.get((frozen, delay)))
        for frozen, delay in sorted(keys)
        for name, own in stored.items()
    ]
    table = pd.DataFrame(lines, columns=["visibility", "delay", "model", "auc"])
    return table.astype({"auc": float})


def _stored(contender: Contender) -> dict[tuple[bool, int], float]:
    """The mean AUC over seeds, keyed by (whether the graph is frozen, the delay)."""
    aucs = defaultdict(list)
    for run in contender.runs:
        own = {
            (figures["visibility"] == "frozen", parse_duration(figures["delay"])): figures["auc"]
            for figures in [*run.evaluations(), run.metrics | run.metrics["test"]]
        }
        for key, auc in own.items():
            aucs[key].append(auc)
    whole = {key: own for key, own in aucs.items() if len(own) == len(contender.runs)}
    return {key: pd.Series(own, dtype=float).mean() for key, own in whole.items()}


def _spelt(delay: int) -> str:
    unit = next(unit for unit in _UNITS if delay % parse_duration(f"1{unit}") == 0)
    return f"{delay // parse_duration(f'1{unit}')}{unit}" if delay else "0s"


def heading(visibility: str, delay: str) -> str:
    if visibility == "frozen":
        return "frozen" if delay == "0s" else f"frozen, {delay} late"
    return "at once" if delay == "0s" else f"{delay} late"
