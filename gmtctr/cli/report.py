"""Compare the runs in a folder, and write report.html, report.md and report.csv.

gmtctr report runs=SWEEP baseline=deepfm by=surface

baseline=     the model that the others are set against (default: the column
              data.baseline_score, or else the best model on validation rows)
by=           columns to slice by: any in data.keep, or a categorical one in data.context
out=          the folder for the three files (default: that of the runs)
"""

from typing import TYPE_CHECKING, Any

import gmtctr
from gmtctr.cli.arguments import exactly, listed
from gmtctr.cli.tables import NOT_PROBABILITIES, figure, print_table

if TYPE_CHECKING:
    import pandas as pd

    from gmtctr.reporting.report import Report


def run(arguments: list[str]) -> None:
    values = exactly(arguments, ("runs",), ("baseline", "by", "out"))
    by = listed(values.pop("by", ""))
    print_report(gmtctr.report(**values, by=by))


def print_report(report: "Report") -> None:
    from gmtctr.reporting.delays import heading

    for contest, table in report.table.groupby("contest"):
        lines = table.to_dict("records")
        print(f"{lines[0]['data']}: {lines[0]['test_rows']:,} test rows; mean ± sd over seeds\n")
        _print_leaderboard(lines)
        _print_differences(lines)
        delays = report.delays[report.delays["contest"] == contest]
        if (delays := delays.dropna())[["visibility", "delay"]].drop_duplicates()[1:].size:
            late = list(map(heading, delays["visibility"], delays["delay"]))
            _print_aucs("AUC with feedback", delays.assign(slice=late))
        for by, slices in report.slices[report.slices["contest"] == contest].groupby("by"):
            _print_aucs(f"AUC by {str(by) or 'history'}", slices)
        print(f"{NOT_PROBABILITIES}\n" if lines[0]["sampled_negatives"] else "")
    for name, cause in report.failures.items():
        print(f"{name} failed: {cause}")
    print(f"{report.summary}\nThe report is {report.page}")


def _spread(mean: float, deviation: float) -> str:
    return figure(mean) + (f" ± {deviation:.4f}" if deviation == deviation else "")


def _print_leaderboard(lines: list[dict[Any, Any]]) -> None:
    print_table(
        ["model", "seeds", "AUC", "log loss", "GAUC", "calibration", "history", "training"],
        [
            [
                line["model"],
                line["seeds"] or "-",
                _spread(line["auc"], line["auc_sd"]),
                _spread(line["logloss"], line["logloss_sd"]),
                figure(line["gauc"]),
                figure(line["calibration"], ".3f"),
                line["history"],
                f"{line['train_seconds']:,.0f} s" if line["seeds"] else "-",
            ]
            for line in lines
        ],
    )


def _print_differences(lines: list[dict[Any, Any]]) -> None:
    if not (compared := [line for line in lines if line["verdict"] not in ("", "baseline")]):
        return
    baseline = next(line["model"] for line in lines if line["verdict"] == "baseline")
    print()
    print_table(
        [f"against {baseline}", "AUC", "95% interval", "verdict"],
        [
            [
                c["model"],
                f"{c['difference']:+.4f}",
                f"{c['low']:+.4f} to {c['high']:+.4f}",
                c["verdict"],
            ]
            for c in compared
        ],
    )
    if any(line["seeds"] == 1 for line in lines):
        print("With one seed, an interval covers the choice of users but not of seeds.")


def _print_aucs(title: str, table: "pd.DataFrame") -> None:
    columns = table.drop_duplicates("slice")
    lines = [["rows", *(f"{rows:,}" for rows in columns["rows"])]] if "rows" in table else []
    for model, own in table.groupby("model", sort=False):
        aucs = dict(zip(own["slice"], own["auc"], strict=True))
        lines.append([str(model), *(figure(aucs.get(name)) for name in columns["slice"])])
    print()
    print_table([title, *columns["slice"]], lines)
