"""Test figures when feedback comes late, from what `evaluate` has stored."""

from collections import defaultdict
from typing import Any

import pandas as pd

from gmtctr.data.times import parse_duration
from gmtctr.reporting.collect import Contender, Contest
from gmtctr.runs.folder import Run

USUAL = ("1m", "1h", "1d")
_UNITS = ("d", "h", "m", "s", "ms", "us")


def feels_delay(run: Run) -> bool:
    return run.metrics["reads_history"] and run.metrics["visibility"] != "untimed"


def delay_table(contest: Contest) -> pd.DataFrame:
    """The figures at each delay of each model that reads history, or NaN if a seed lacks them."""
    names = list(dict.fromkeys(["auc", contest.metric]))
    stored = {c.name: _stored(c, names) for c in contest.models if feels_delay(c.runs[0])}
    keys = {key for measured in stored.values() for key in measured}
    keys |= {(False, parse_duration(delay)) for delay in USUAL}
    lines = [
        {
            "visibility": "frozen" if frozen else "rolling",
            "delay": _as_text(delay),
            "model": name,
        }
        | measured.get((frozen, delay), {})
        for frozen, delay in sorted(keys)
        for name, measured in stored.items()
    ]
    table = pd.DataFrame(lines, columns=["visibility", "delay", "model", *names])
    return table.astype(dict.fromkeys(names, float))


def _stored(contender: Contender, names: list[str]) -> dict[tuple[bool, int], dict[Any, Any]]:
    """The named figures' means over seeds, keyed by (whether the graph is frozen, the delay)."""
    seeds = defaultdict(list)
    for run in contender.runs:
        by_delay = {
            (figures["visibility"] == "frozen", parse_duration(figures["delay"])): figures
            for figures in [*run.evaluations(), run.metrics | run.metrics["test"]]
        }
        for key, figures in by_delay.items():
            seeds[key].append([figures.get(name) for name in names])
    return {
        key: pd.DataFrame(values, columns=names, dtype=float).mean().to_dict()
        for key, values in seeds.items()
        if len(values) == len(contender.runs)
    }


def _as_text(delay: int) -> str:
    unit = next(unit for unit in _UNITS if delay % parse_duration(f"1{unit}") == 0)
    return f"{delay // parse_duration(f'1{unit}')}{unit}" if delay else "0s"
