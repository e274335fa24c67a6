"""Compares runs, and writes the page and the tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gmtctr.reporting.comparison import Comparison, compare, delay_command
from gmtctr.reporting.files import (
    MARKDOWN_OPENING,
    Summarised,
    as_csv,
    as_markdown,
    escaped,
    write_report,
)
from gmtctr.reporting.page import page_section, render
from gmtctr.reporting.text import NOT_PROBABILITIES
from gmtctr.reporting.verdicts import limits


@dataclass(frozen=True, repr=False)
class Report(Summarised):
    table: pd.DataFrame  # a line for each model; only lines of one `contest` share test rows
    slices: pd.DataFrame  # test figures by a column or, where `by` is empty, by amount of history
    delays: pd.DataFrame  # test figures with late feedback; NaN until `evaluate` stores them
    failures: dict[str, str]  # the cause, for each job that left no run
    page: Path  # report.md and report.csv lie beside it
    summary: str  # the findings in words, with any warnings
    targets: pd.DataFrame  # like `table`, with a line for each further target and model
    differences: pd.DataFrame  # the paired interval of each target, figure and model


def build_report(
    folder: Path,
    baseline: str | None = None,
    by: Sequence[str] = (),
    out: Path | None = None,
    metric: str | None = None,
) -> Report:
    comparisons, failures = compare(folder, baseline, by, metric)
    lines = _joined([[one.table for one in c.standings] for c in comparisons])
    out, command = out or folder, delay_command(folder)
    sections = list(map(page_section, comparisons))
    page = render("report.html", parts=sections, failures=failures, delay_command=command)
    markdown = _markdown(comparisons, failures)
    texts = {"report.html": page, "report.md": markdown, "report.csv": as_csv(lines)}
    runs = (run for comparison in comparisons for run in comparison.standings[0].contest.runs)
    write_report(out, texts, min(run.access for run in runs))
    words = [sentence for c in comparisons for one in c.standings for sentence in one.findings]
    words += dict.fromkeys(note for c in comparisons for note in limits(c.standings[0].contest))
    if any(comparison.lacks_delays for comparison in comparisons):
        words.append(f"To add figures with late feedback: {command}")
    return Report(
        table=lines[lines["target"] == ""].reset_index(drop=True),
        slices=_joined([[comparison.slices] for comparison in comparisons]),
        delays=_joined([[comparison.delays] for comparison in comparisons]),
        failures=failures,
        page=out / "report.html",
        summary="\n".join(words),
        targets=lines[lines["target"] != ""].reset_index(drop=True),
        differences=_joined([[one.differences for one in c.standings] for c in comparisons]),
    )


def _markdown(comparisons: Sequence[Comparison], failures: dict[str, str]) -> str:
    parts = [MARKDOWN_OPENING]
    for comparison in comparisons:
        label, *further = comparison.standings
        parts += [f"## {escaped(comparison.title)}", as_markdown(label.table, label.warnings)]
        parts += map(escaped, label.in_practice)
        parts += limits(label.contest)
        if label.table["sampled_negatives"].any():
            parts.append(NOT_PROBABILITIES)
        for standing in further:
            parts.append(f"### Target {escaped(standing.contest.target)}")
            parts.append(as_markdown(standing.table, standing.warnings))
    parts += [f"Failed: {escaped(name)}. {escaped(cause)}" for name, cause in failures.items()]
    return "\n\n".join(parts) + "\n"


def _joined(tables: Sequence[Sequence[pd.DataFrame]]) -> pd.DataFrame:
    """The tables of each contest in turn, with its number."""
    joined = pd.concat(map(pd.concat, tables), keys=range(len(tables)), names=["contest", None])
    return joined.reset_index("contest").reset_index(drop=True)
