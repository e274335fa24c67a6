"""Compare the runs in a folder: mean and spread over seeds, with paired intervals.

gmtctr report runs=SWEEP baseline=deepfm

baseline=     the model that the others are set against (default: the best on validation rows)
"""

from typing import TYPE_CHECKING

import gmtctr
from gmtctr.cli.arguments import exactly
from gmtctr.cli.tables import NOT_PROBABILITIES, figure, print_table

if TYPE_CHECKING:
    from gmtctr.reporting.leaderboard import Report


def run(arguments: list[str]) -> None:
    print_report(gmtctr.report(**exactly(arguments, ("runs",), ("baseline",))))


def _spread(mean: float, deviation: float) -> str:
    return figure(mean) + (f" ± {deviation:.4f}" if deviation == deviation else "")


def print_report(report: "Report") -> None:
    for contest, table in report.table.groupby("contest"):
        lines = table.to_dict("records")
        print(f"{lines[0]['data']}: {lines[0]['test_rows']:,} test rows; mean ± sd over seeds\n")
        print_table(
            ["model", "seeds", "AUC", "log loss", "GAUC", "calibration", "history", "training"],
            [
                [
                    line["model"],
                    line["seeds"],
                    _spread(line["auc"], line["auc_sd"]),
                    _spread(line["logloss"], line["logloss_sd"]),
                    figure(line["gauc"]),
                    figure(line["calibration"], ".3f"),
                    line["history"],
                    f"{line['train_seconds']:,.0f} s",
                ]
                for line in lines
            ],
        )
        if compared := [line for line in lines if line["verdict"] not in ("", "baseline")]:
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
        slices = report.slices[report.slices["contest"] == contest]
        if len(slices):
            by_model = [slices[slices["model"] == line["model"]] for line in lines]
            print()
            print_table(
                ["AUC by history", *by_model[0]["slice"]],
                [
                    ["rows", *(f"{rows:,}" for rows in by_model[0]["rows"])],
                    *([own["model"].iloc[0], *map(figure, own["auc"])] for own in by_model),
                ],
            )
        print(f"{NOT_PROBABILITIES}\n" if lines[0]["sampled_negatives"] else "")
    for name, cause in report.failures.items():
        print(f"{name} failed: {cause}")
