"""Fills the HTML templates. A page has no script and asks the network for nothing."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from gmtctr.reporting.charts import linear_axis
from gmtctr.reporting.collect import Contest
from gmtctr.reporting.comparison import Comparison, Standing
from gmtctr.reporting.curves import diagnostics, sweeps
from gmtctr.reporting.figures import FIGURES, shown, sliced_by
from gmtctr.reporting.setting import setting_of
from gmtctr.reporting.text import delay_heading, duration, is_known, typeset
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
    environment.filters |= {"figure": typeset, "duration": duration}
    environment.globals["FIGURES"] = FIGURES
    environment.tests["known"] = is_known
    return _CONTROLS.sub("", environment.get_template(template).render(**values))


def board(standings: Sequence[Standing], charted: Contest | None = None) -> dict[str, Any]:
    """What the templates show of the label's standing, with the other targets under `further`."""
    contests = filter(None, [charted, *(standing.contest for standing in standings)])
    names = dict.fromkeys(
        contender.name for contest in contests for contender in contest.contenders
    )
    colours = {name: key for key, name in enumerate(names)}
    label, *further = (_board(standing) | {"keys": colours} for standing in standings)
    return label | {"further": further}


def _board(standing: Standing) -> dict[str, Any]:
    table, gaps, rows = standing.table, standing.differences, standing.contest.rows
    lines, ends = table.to_dict("records"), [0, *table["low"].dropna(), *table["high"].dropna()]
    others = gaps[gaps["verdict"] != "baseline"].groupby("model", sort=False)
    return {
        "target": standing.contest.target,
        "verdict": verdict(table),
        "in_practice": standing.in_practice,
        "warnings": standing.warnings,
        "limits": limits(standing.contest),
        "baseline": standing.baseline,
        "reason": standing.reason,
        "drawn": "users" if (rows.unit > 0).any() else "rows" if rows.page is None else "pages",
        "simulated": bool(standing.contest.runs[0].config["data"]["simulate"]),
        "lines": lines,
        "figures": shown(lines[0]),
        "gaps": linear_axis("", ends, "+", 4) if len(ends) > 1 else None,
        "differences": {model: by_figure.to_dict("records") for model, by_figure in others},
    }


def page_section(comparison: Comparison) -> dict[str, Any]:
    """What report.html shows of one set of test rows."""
    contest, delays = comparison.contest, comparison.delays
    late = delays.assign(slice=list(map(delay_heading, delays["visibility"], delays["delay"])))
    return board(comparison.standings, contest) | {
        "title": comparison.title,
        "runs": len(contest.runs),
        "delays": _grid(late, contest.metric, None) if len(late) else None,
        "lacks_delays": comparison.lacks_delays,
        "slices": {
            by: _grid(table, sliced_by(contest.metric), comparison.standings[0].baseline)
            for by, table in comparison.slices.groupby("by", sort=False)
        },
        "charts": diagnostics(contest),
        "sweeps": sweeps(contest),
        "setting": setting_of(contest),
    }


def _grid(table: pd.DataFrame, metric: str, baseline: str | None) -> dict[str, Any]:
    """Each model's figure by slice, and its gap to the baseline (if None, to its first slice)."""
    by_model = table.groupby("model", sort=False)
    values = pd.DataFrame({model: lines[metric].to_numpy() for model, lines in by_model})
    merits = FIGURES[metric].compared(values)
    gaps = (
        merits.sub(merits[baseline], axis=0)
        if baseline in merits
        else merits - merits.bfill().iloc[0]
    )
    columns = table[table["model"] == table["model"].iloc[0]]
    return {
        "figure": FIGURES[metric],
        "columns": columns.reindex(columns=["slice", "rows", "pages"]).to_dict("records"),
        "lines": {model: list(zip(values[model], gaps[model], strict=True)) for model in values},
    }
