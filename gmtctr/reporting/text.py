"""The leaderboard as Markdown and as CSV, and how all reports format their figures."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from gmtctr.reporting.comparison import Comparison

_HEADER = (
    *("Model", "Seeds", "AUC", "Against baseline (95% interval)", "Verdict", "Log loss", "GAUC"),
    *("Calibration", "History", "Parameters", "Training"),
)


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

    whole = table.assign(parameters=table["parameters"].round().astype("Int64"))
    texts = {column: whole[column].map(inert) for column in ("data", "model")}
    return whole.assign(**texts).to_csv(index=False, lineterminator="\n")


def _escaped(text: str) -> str:
    marks = r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(marks, r"\\\g<0>", " ".join(text.split()))


def _cells(line: Mapping[Any, Any]) -> list[str]:
    gap, low, high = (figure(line[key], "+.4f") for key in ("difference", "low", "high"))
    return [
        _escaped(line["model"]),
        str(line["seeds"] or "–"),
        figure(line["auc"]) + f" ± {figure(line['auc_sd'])}" * pd.notna(line["auc_sd"]),
        f"{gap} ({low} to {high})" * pd.notna(line["difference"]),
        line["verdict"],
        figure(line["logloss"]),
        figure(line["gauc"]),
        figure(line["calibration"], ".3f"),
        line["history"],
        figure(line["parameters"], ",.0f"),
        duration(line["train_seconds"]),
    ]


def as_markdown(comparisons: Sequence[Comparison], failures: Mapping[str, str]) -> str:
    parts = ["<!-- Written by gmtctr report, which replaces it. -->"]
    for comparison in comparisons:
        lines, (verdict, detail) = comparison.table.to_dict("records"), comparison.verdict()
        rule = ["---" if name in ("Model", "Verdict", "History") else "--:" for name in _HEADER]
        rows = [_HEADER, rule, *map(_cells, lines)]
        parts += [
            f"## {_escaped(comparison.title)}",
            f"**{_escaped(verdict)}** {_escaped(detail)}",
            "\n".join(f"| {' | '.join(row)} |" for row in rows),
        ]
        if lines[0]["sampled_negatives"]:
            parts.append("Negatives are sampled: scores rank items, and are not probabilities.")
    parts += [f"Failed: {_escaped(name)}. {_escaped(cause)}" for name, cause in failures.items()]
    return "\n\n".join(parts) + "\n"
