"""Fills the HTML templates. A page has no script and asks the network for nothing."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from gmtctr.reporting.charts import linear_axis
from gmtctr.reporting.comparison import Comparison, Standing, delay_command
from gmtctr.reporting.curves import diagnostics, sweeps
from gmtctr.reporting.delays import heading
from gmtctr.reporting.figures import FIGURES, shown, sliced_by
from gmtctr.reporting.setting import setting_of
from gmtctr.reporting.text import duration, figure
from gmtctr.reporting.verdicts import limits, verdict

# A terminal's escapes, other control characters, and the marks that reverse all text after them.
_CONTROLS = re.compile(
    r"\x1b\[[0-9;]*[A-Za-z]|[\0-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("gmtctr.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "duration": duration}
    environment.globals["FIGURES"] = FIGURES
    environment.tests["known"] = pd.notna
    return _CONTROLS.sub("", environment.get_template(template).render(**values))


def report_page(
    folder: Path, comparisons: Sequence[Comparison], failures: Mapping[str, str]
) -> str:
    return render(
        "report.html",
        parts=[_part(comparison) for comparison in comparisons],
        failures=failures,
        delay_command=delay_command(folder),
    )


def board(standing: Standing, names: Sequence[str]) -> dict[str, Any]:
    """What the templates need to show a standing. `names` gives each model its colour."""
    table, gaps = standing.table, standing.differences
    lines, ends = table.to_dict("records"), [0, *table["low"].dropna(), *table["high"].dropna()]
    others = gaps[gaps["verdict"] != "baseline"].groupby("model", sort=False)
    rows = standing.contest.rows
    return {
        "target": standing.contest.target,
        "verdict": verdict(table),
        "warnings": standing.warnings,
        "limits": limits(standing.contest),
        "baseline": standing.baseline.name,
        "reason": standing.reason,
        "drawn": "users" if (rows.unit > 0).any() else "rows" if rows.page is None else "pages",
        "simulated": bool(standing.contest.runs[0].config["data"]["simulate"]),
        "lines": lines,
        "figures": shown(lines[0]),
        "keys": {name: key for key, name in enumerate(names)},
        "gaps": linear_axis("", ends, "+", 4) if len(ends) > 1 else None,
        "differences": {model: own.to_dict("records") for model, own in others},
    }


def _part(comparison: Comparison) -> dict[str, Any]:
    contest, delays = comparison.main.contest, comparison.delays
    names, baseline = [c.name for c in contest.contenders], comparison.main.baseline.name
    late = delays.assign(slice=list(map(heading, delays["visibility"], delays["delay"])))
    return board(comparison.main, names) | {
        "title": comparison.title,
        "further": [board(standing, names) for standing in comparison.further],
        "runs": len(contest.runs),
        "delays": grid(late, contest.metric, None) if len(late) else None,
        "lacks_delays": comparison.lacks_delays,
        "slices": {
            by: grid(own, sliced_by(contest.metric), baseline)
            for by, own in comparison.slices.groupby("by", sort=False)
        },
        "charts": diagnostics(contest),
        "sweeps": sweeps(contest),
        "setting": setting_of(contest),
    }


def grid(table: pd.DataFrame, metric: str, baseline: str | None) -> dict[str, Any]:
    """Each model's figure by slice, and its gap to the baseline (if None, to its first slice)."""
    by_model = table.groupby("model", sort=False)
    values = pd.DataFrame({model: own[metric].to_numpy() for model, own in by_model})
    own = FIGURES[metric].compared(values)
    gaps = own.sub(own[baseline], axis=0) if baseline else own - own.bfill().iloc[0]
    columns = table[table["model"] == table["model"].iloc[0]]
    return {
        "figure": FIGURES[metric],
        "columns": columns.reindex(columns=["slice", "rows", "pages"]).to_dict("records"),
        "lines": {model: list(zip(values[model], gaps[model], strict=True)) for model in values},
    }
