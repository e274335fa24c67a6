"""Prints the table of docs/baselines.md from finished sweeps, one for each data set.

python scripts/baselines_table.py SWEEP [SWEEP ...]
"""

import sys
from collections import defaultdict
from pathlib import Path

import pandas as pd

from gmtctr.errors import InputError
from gmtctr.reporting.collect import contests, find_runs
from gmtctr.runs.folder import Run

COLUMNS = ("AUC", "log loss", "parameters", "rows/s")


def cells(runs: list[Run]) -> list[str]:
    metrics = pd.json_normalize([run.metrics for run in runs])
    auc = metrics["test.auc"].astype(float)
    return [
        f"{auc.mean():.4f}" + (f" ± {auc.std():.4f}" if len(runs) > 1 else ""),
        f"{metrics['test.logloss'].mean():.4f}",
        f"{metrics['parameters'].mean():,.0f}",
        f"{metrics['train_rows_per_second'].mean():,.0f}",
    ]


def table(sweeps: list[Path]) -> str:
    header, models = ["Model"], defaultdict[str, dict[int, list[str]]](dict)
    for sweep in sweeps:
        runs, failures = find_runs(sweep)
        for name, cause in failures.items():
            print(f"{sweep / name} is left out: {cause}", file=sys.stderr)
        if not runs:
            raise InputError(f"{sweep} holds no finished run.")
        for contest in contests(runs):
            for contender in (each for each in contest.contenders if each.runs):
                models[contender.name][len(header)] = cells(contender.runs)
            header += [f"{contest.runs[0].metrics['data']} {COLUMNS[0]}", *COLUMNS[1:]]
    lines = [header, ["---", *["--:"] * (len(header) - 1)]]
    for name, own in sorted(models.items()):
        blocks = (own.get(at, [""] * len(COLUMNS)) for at in range(1, len(header), len(COLUMNS)))
        lines.append([f"`{name}`", *(cell for block in blocks for cell in block)])
    return "\n".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |" for line in lines
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    try:
        print(table([Path(sweep) for sweep in sys.argv[1:]]))
    except InputError as error:
        sys.exit(f"Error: {error}")
