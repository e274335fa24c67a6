"""Compare the runs in a folder, and write report.html, report.md and report.csv.

gmtctr report runs=SWEEP baseline=deepfm by=surface
gmtctr report runs=OLD,NEW input=later.csv

baseline=     the model that the others are set against (default: the column
              data.baseline_score, or else the best model on validation rows)
metric=       the figure that decides: page_auc (the default where there are pages), auc (the
              default elsewhere), page_ndcg, page_mrr, gauc, logloss, calibration
              or calibration_error
by=           columns to slice by: any in data.keep or data.context, or of the user or item table
out=          the folder for the three files (default: that of the runs)
input=        labelled rows, on which runs that were trained on different data are compared with
              the first; out= is then comparison/ beside that run, unless you give it
events=       with input=: an event store, whose earlier events those rows see too
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import gmtctr
from gmtctr.cli.arguments import exactly, listed
from gmtctr.cli.tables import NOT_PROBABILITIES, figure, print_figures, print_table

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
        print(f"{report.summary}\nThe report is {report.page}")
    else:
        print_report(report)


def print_paired(table: "pd.DataFrame") -> None:
    """Runs on the same rows, and their differences from the first."""
    lines = table.to_dict("records")
    print_figures(["run"], [([line["model"]], _counted(line)) for line in lines])
    _print_differences([line | {"seeds": 1, "target": ""} for line in lines])


def _counted(line: dict[Any, Any]) -> dict[str, Any]:
    """With the counts that `print_figures` shows."""
    figures = line | {"rows": line["test_rows"]}
    return {name: value for name, value in figures.items() if name != "pages" or value}


def print_report(report: "Report") -> None:
    from gmtctr.reporting.delays import heading
    from gmtctr.reporting.figures import sliced_by

    for contest, table in report.table.groupby("contest"):
        first = table.iloc[0]
        print_standing(first["data"], table)
        print_targets(report.targets[report.targets["contest"] == contest])
        delays = report.delays[report.delays["contest"] == contest].dropna(subset=first["metric"])
        if delays[["visibility", "delay"]].drop_duplicates()[1:].size:
            late = list(map(heading, delays["visibility"], delays["delay"]))
            print_grid("with feedback", delays.assign(slice=late), first["metric"])
        for by, slices in report.slices[report.slices["contest"] == contest].groupby("by"):
            print_grid(f"by {str(by) or 'history'}", slices, sliced_by(first["metric"]))
        print(f"{NOT_PROBABILITIES}\n" if first["sampled_negatives"] else "")
    for name, cause in report.failures.items():
        print(f"{name} failed: {cause}")
    print(f"{report.summary}\nThe report is {report.page}")


def print_targets(targets: "pd.DataFrame") -> None:
    for target, own in targets.groupby("target", sort=False):
        print()
        print_standing(f"Target {target}", own)


def print_standing(title: str, table: "pd.DataFrame") -> None:
    lines = table.to_dict("records")
    pages = f", {lines[0]['pages']:,} pages with both labels" if lines[0]["pages"] else ""
    print(f"{title}: {lines[0]['test_rows']:,} test rows{pages}; mean ± sd over seeds\n")
    _print_leaderboard(lines)
    _print_differences(lines)


def _print_leaderboard(lines: list[dict[Any, Any]]) -> None:
    from gmtctr.reporting.figures import FIGURES, shown

    names = shown(lines[0])

    def cell(line: dict[Any, Any], name: str) -> str:
        spread = line[f"{name}_sd"]
        known = name in (names[0], "logloss") and spread == spread
        return figure(line[name], FIGURES[name].form) + (f" ± {spread:.4f}" if known else "")

    print_table(
        ["model", "seeds", *(FIGURES[name].title for name in names), "history", "training"],
        [
            [
                line["model"],
                line["seeds"] or "-",
                *(cell(line, name) for name in names),
                line["history"],
                f"{line['train_seconds']:,.0f} s" if line["seeds"] else "-",
            ]
            for line in lines
        ],
    )


def gap_cells(line: dict[Any, Any]) -> list[str]:
    interval = f"{line['low']:+.4f} to {line['high']:+.4f}"
    return [f"{line['difference']:+.4f}", interval, line["verdict"]]


def _print_differences(lines: list[dict[Any, Any]]) -> None:
    from gmtctr.reporting.figures import FIGURES

    if not (compared := [line for line in lines if line["verdict"] not in ("", "baseline")]):
        return
    baseline = next(line["model"] for line in lines if line["verdict"] == "baseline")
    title = FIGURES[lines[0]["metric"]].compared_title
    print()
    print_table(
        [f"against {baseline}", title, "95% interval", "verdict"],
        [[line["model"], *gap_cells(line)] for line in compared],
    )
    if any(line["seeds"] == 1 for line in lines) and not lines[0]["target"]:
        print("With one seed, an interval covers the choice of users but not of seeds.")


def print_grid(title: str, table: "pd.DataFrame", metric: str) -> None:
    """One figure, with a line for each model and a column for each slice."""
    from gmtctr.reporting.figures import FIGURES

    columns = table.drop_duplicates("slice")
    counts = [name for name in ("rows", "pages") if name in table and table[name].notna().all()]
    lines = [[name, *(f"{count:,.0f}" for count in columns[name])] for name in counts]
    for model, own in table.groupby("model", sort=False):
        values = dict(zip(own["slice"], own[metric], strict=True))
        lines.append([str(model), *(figure(values.get(name)) for name in columns["slice"])])
    print()
    print_table([f"{FIGURES[metric].heading} {title}", *columns["slice"]], lines)
