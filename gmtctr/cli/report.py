"""Compare the runs in a folder, and write report.html, report.md and report.csv.

gmtctr report runs=SWEEP baseline=deepfm by=surface
gmtctr report runs=OLD,NEW input=later.csv

baseline=     the model that the others are set against (default: the column
              data.baseline_score, or else the best model on validation rows)
metric=       the figure that decides: ndcg (the default on a log of positives only), page_auc
              (where there are pages), auc (elsewhere), recall, page_ndcg, page_mrr, gauc,
              logloss, calibration or calibration_error
by=           columns to slice by: any in data.keep or data.context, or of the user or item table
out=          the folder for the three files (default: that of the runs)
input=        labelled rows, on which runs that were trained on different data are compared with
              the first; out= is then comparison/ beside that run, unless you give it
events=       with input=: an event store, whose earlier events those rows see too
"""

from pathlib import Path
from typing import TYPE_CHECKING

import gmtctr
from gmtctr.cli.arguments import exactly, listed
from gmtctr.cli.tables import print_table
from gmtctr.reporting import text
from gmtctr.reporting.figures import FIGURES, OF_LISTS, deciding, sliced_by
from gmtctr.storage.mirror import shown

if TYPE_CHECKING:
    import pandas as pd

    from gmtctr.reporting.report import Report


def run(arguments: list[str]) -> None:
    values = exactly(arguments, ("runs",), ("baseline", "by", "out", "metric", "input", "events"))
    by, runs = listed(values.pop("by", "")), values.pop("runs")
    one_folder = "," not in runs or Path(runs).expanduser().exists()
    report = gmtctr.report(runs if one_folder else listed(runs), **values, by=by)
    if "input" in values:
        print_paired(report.table)
        print(f"{report.summary}\nThe report is {shown(report.page)}")
    else:
        print_report(report)


def print_paired(table: "pd.DataFrame") -> None:
    """Runs on the same rows, and their differences from the first."""
    print_standing("On the same rows", table)


def print_report(report: "Report") -> None:
    for contest, table in report.table.groupby("contest"):
        first = table.iloc[0]
        print_standing(first["data"], table)
        print_targets(report.targets[report.targets["contest"] == contest])
        metric = deciding(dict(first)) if first["metric"] in OF_LISTS else first["metric"]
        delays = report.delays[report.delays["contest"] == contest].dropna(subset=metric)
        if delays[["visibility", "delay"]].drop_duplicates()[1:].size:
            late = list(map(text.delay_heading, delays["visibility"], delays["delay"]))
            _print_grid("with feedback", delays.assign(slice=late), metric)
        for by, slices in report.slices[report.slices["contest"] == contest].groupby("by"):
            _print_grid(f"by {str(by) or 'history'}", slices, sliced_by(metric))
        print(f"{text.NOT_PROBABILITIES}\n" if first["sampled_negatives"] else "")
    for name, cause in report.failures.items():
        print(f"{name} failed: {cause}")
    print(f"{report.summary}\nThe report is {shown(report.page)}")


def print_targets(targets: "pd.DataFrame") -> None:
    for target, table in targets.groupby("target", sort=False):
        print()
        print_standing(f"Target {target}", table)


def print_standing(title: str, table: "pd.DataFrame") -> None:
    """A leaderboard, and then each model's difference from the baseline."""
    lines = table.to_dict("records")
    spread = "; mean ± sd over seeds" if "seeds" in table else ""
    print(f"{title}: {text.rows_and_pages(lines[0])}{spread}\n")
    cells = [text.leaderboard_cells(line) for line in lines]
    print_table(list(cells[0]), [line.values() for line in cells])
    if not (compared := [line for line in lines if line["verdict"] not in ("", "baseline")]):
        return
    baseline = next(line["model"] for line in lines if line["verdict"] == "baseline")
    unit = FIGURES[lines[0]["metric"]].compared_title
    print()
    print_table(
        [f"against {baseline}", unit, "95% interval", "verdict"],
        [[line["model"], *gap_cells(line)] for line in compared],
    )
    if any(line.get("seeds", 1) == 1 for line in lines) and not lines[0].get("target"):
        print("With one seed, an interval covers the choice of users but not of seeds.")


def gap_cells(line: text.Line) -> list[str]:
    return [f"{line['difference']:+.4f}", text.interval(line), line["verdict"]]


def _print_grid(title: str, table: "pd.DataFrame", metric: str) -> None:
    """One figure, with a line for each model and a column for each slice."""
    columns = table.drop_duplicates("slice")
    counts = [name for name in ("rows", "pages") if name in table and table[name].notna().all()]
    lines = [[name, *(f"{count:,.0f}" for count in columns[name])] for name in counts]
    for model, cells in table.groupby("model", sort=False):
        values = dict(zip(cells["slice"], cells[metric], strict=True))
        lines.append([str(model), *(text.figure(values.get(name)) for name in columns["slice"])])
    print()
    print_table([f"{FIGURES[metric].heading} {title}", *columns["slice"]], lines)
