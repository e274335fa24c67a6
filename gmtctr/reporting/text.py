"""The leaderboard as Markdown and as CSV, and how all reports format their figures."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from gmtctr.reporting.comparison import Comparison
from gmtctr.reporting.figures import FIGURES, shown
from gmtctr.reporting.verdicts import limits, verdict

_OPENING = "<!-- Written by gmtctr report, which replaces it. -->"


def figure(value: Any, form: str = ".4f") -> str:
    return "–" if pd.isna(value) else format(value, form).replace("-", "−")


def duration(seconds: float) -> str:
    if pd.isna(seconds):
        return "–"
    if seconds >= 100:
        return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def as_csv(table: pd.DataFrame) -> str:
    def inert(cell: Any) -> Any:  # a spreadsheet would run these as formulas
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]", cell) else cell

    if "parameters" in table:
        table = table.assign(parameters=table["parameters"].round().astype("Int64"))
    texts = {name: table[name].map(inert) for name in ("data", "model", "target") if name in table}
    return table.assign(**texts).to_csv(index=False, lineterminator="\n")


def _escaped(text: str) -> str:
    marks = r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(marks, r"\\\g<0>", " ".join(text.split()))


def _cells(line: Mapping[Any, Any]) -> dict[str, str]:
    """By their headings."""
    gap, low, high = (figure(line[key], "+.4f") for key in ("difference", "low", "high"))
    metric, *others = shown(line)
    sd = line.get(f"{metric}_sd")
    cells = {
        "Model": _escaped(line["model"]),
        "Seeds": str(line.get("seeds", 1) or "–"),
        FIGURES[metric].heading: figure(line[metric]) + f" ± {figure(sd)}" * pd.notna(sd),
        "Against baseline (95% interval)": f"{gap} ({low} to {high})"
        * pd.notna(line["difference"]),
        "Verdict": line["verdict"],
        **{FIGURES[name].heading: figure(line[name], FIGURES[name].form) for name in others},
    }
    if "history" not in line:  # one of the runs that are compared on an input
        return cells
    return cells | {
        "History": line["history"],
        "Parameters": figure(line["parameters"], ",.0f"),
        "Training": duration(line["train_seconds"]),
    }


def _section(table: pd.DataFrame, warnings: Sequence[str]) -> list[str]:
    lines = [_cells(line) for line in table.to_dict("records")]
    rule = ["---" if name in ("Model", "Verdict", "History") else "--:" for name in lines[0]]
    rows = [list(lines[0]), rule, *(list(line.values()) for line in lines)]
    finding, detail = verdict(table)
    return [
        f"**{_escaped(finding)}** {_escaped(detail)}",
        *map(_escaped, warnings),
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
    ]


def paired_markdown(table: pd.DataFrame, notes: Sequence[str]) -> str:
    """Runs that were compared on the rows of an input."""
    return "\n\n".join([_OPENING, "## Runs on the same rows", *_section(table, notes)]) + "\n"


def as_markdown(comparisons: Sequence[Comparison], failures: Mapping[str, str]) -> str:
    parts = [_OPENING]
    for comparison in comparisons:
        main = comparison.main
        parts += [f"## {_escaped(comparison.title)}", *_section(main.table, main.warnings)]
        parts += limits(main.contest)
        if main.table["sampled_negatives"].any():
            parts.append("Negatives are sampled: scores rank items, and are not probabilities.")
        for standing in comparison.further:
            parts.append(f"### Target {_escaped(standing.contest.target)}")
            parts += _section(standing.table, standing.warnings)
    parts += [f"Failed: {_escaped(name)}. {_escaped(cause)}" for name, cause in failures.items()]
    return "\n\n".join(parts) + "\n"
