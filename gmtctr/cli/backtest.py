"""Train and test on several consecutive periods, and show how often to retrain.

gmtctr backtest -m data=my.yaml model=gmt,lightgbm seed=0,1 folds=4 out=DIR

folds=        the number of test periods at the end of the log (default: 4)
period=       the length of each, such as 1d (default: each has a tenth of the rows)
out=          gets each fold's runs, backtest.html and the tables; run it again to resume
baseline=     the model that the others are set against, as in gmtctr report
metric=       the figure that decides (default: page_auc where there are pages, or else auc)

Other settings are those of train -m, hydra/launcher= included.
"""

from typing import TYPE_CHECKING

import gmtctr
from gmtctr.cli.arguments import take
from gmtctr.cli.report import gap_cells, print_standing, print_targets
from gmtctr.cli.tables import print_table
from gmtctr.reporting.figures import FIGURES
from gmtctr.reporting.text import NOT_PROBABILITIES, figure
from gmtctr.storage.mirror import shown

if TYPE_CHECKING:
    import pandas as pd


def run(arguments: list[str]) -> int:
    from gmtctr.config.command import Command

    values, overrides = take(arguments, "out", "baseline")
    if (command := Command(overrides, {}, True)).show():
        return 0
    values["out"] = command.folder(values.get("out"), needed=True)
    found = gmtctr.backtest(*overrides, **values)
    first = found.table.iloc[0]
    print_standing(f"{first['data']}, over {found.periods['period'].max()} periods", found.table)
    print_targets(found.targets)
    _print_periods(found.periods)
    _print_decay(found.decay)
    print(f"\n{NOT_PROBABILITIES}" if first["sampled_negatives"] else "")
    for name, cause in found.failures.items():
        print(f"{name} failed, so that job is left out of every period: {cause}")
    print(f"{found.summary}\nThe report is {shown(found.page)}")
    return 1 if found.failures else 0


def _print_periods(periods: "pd.DataFrame") -> None:
    title = f"{FIGURES[periods['metric'][0]].heading} by period"
    by_period = periods.groupby(["period", "start", "end", "rows"])["value"]
    lines = [[*span, f"{rows:,}", *map(figure, values)] for (*span, rows), values in by_period]
    print()
    print_table([title, "from", "to", "rows", *periods["model"].unique()], lines)


def _print_decay(decay: "pd.DataFrame") -> None:
    from gmtctr.reporting.backtest.decay import age_text

    lines = [
        [
            *(line["model"], age_text(line["age"]), line["periods"]),
            *(figure(line["fresh"]), figure(line["aged"]), *gap_cells(line)),
        ]
        for line in decay[decay["verdict"] != ""].to_dict("records")
    ]
    if lines:
        print()
        header = ["without retraining", "for", "periods", "fresh", "aged", "difference"]
        print_table([*header, "95% interval", "verdict"], lines)
