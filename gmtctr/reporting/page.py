"""Fills the HTML templates. A page has no script and asks the network for nothing."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from gmtctr.reporting.charts import linear_axis
from gmtctr.reporting.comparison import Comparison, delay_command
from gmtctr.reporting.curves import diagnostics, sweeps
from gmtctr.reporting.delays import heading
from gmtctr.reporting.setting import setting_of
from gmtctr.reporting.text import duration, figure


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("gmtctr.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "duration": duration}
    environment.tests["known"] = pd.notna
    return environment.get_template(template).render(**values)


def report_page(
    folder: Path, comparisons: Sequence[Comparison], failures: Mapping[str, str]
) -> str:
    return render(
        "report.html",
        parts=[_part(comparison) for comparison in comparisons],
        failures=failures,
        delay_command=delay_command(folder),
    )


def _part(comparison: Comparison) -> dict[str, Any]:
    contest, table = comparison.contest, comparison.table
    ends = [0, *table["low"].dropna(), *table["high"].dropna()]
    delays = comparison.delays
    late = delays.assign(slice=list(map(heading, delays["visibility"], delays["delay"])), rows=None)
    return {
        "title": comparison.title,
        "verdict": comparison.verdict(),
        "baseline": comparison.baseline.name,
        "reason": comparison.reason,
        "simulated": bool(contest.runs[0].config["data"]["simulate"]),
        "by_user": "user" in contest.rows,
        "runs": len(contest.runs),
        "lines": table.to_dict("records"),
        "keys": {contender.name: key for key, contender in enumerate(contest.contenders)},
        "gaps": linear_axis("", ends, "+", 4) if len(ends) > 1 else None,
        "delays": _grid(late, None) if len(late) else None,
        "lacks_delays": comparison.lacks_delays,
        "slices": {
            by: _grid(own, comparison.baseline.name)
            for by, own in comparison.slices.groupby("by", sort=False)
        },
        "charts": diagnostics(contest),
        "sweeps": sweeps(contest),
        "setting": setting_of(contest),
    }


def _grid(table: pd.DataFrame, baseline: str | None) -> dict[str, Any]:
    """Each model's AUC by slice, and its gap to the baseline (if None, to its first slice)."""
    aucs = pd.DataFrame({m: own["auc"].to_numpy() for m, own in table.groupby("model", sort=False)})
    gaps = aucs.sub(aucs[baseline], axis=0) if baseline else aucs - aucs.bfill().iloc[0]
    columns = table[table["model"] == table["model"].iloc[0]]
    return {
        "columns": list(zip(columns["slice"], columns["rows"], strict=True)),
        "lines": {model: list(zip(aucs[model], gaps[model], strict=True)) for model in aucs},
    }
