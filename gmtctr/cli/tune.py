"""Search for each model's best settings on validation rows, with the same number of trials each.

gmtctr tune data=my.yaml model=gmt,deepfm trials=20 out=TUNED
gmtctr train -m data=my.yaml model=TUNED/gmt.yaml,TUNED/deepfm.yaml seed=0,1,2 out=SWEEP

trials=       for each model, its defaults included (default: 20)
out=          gets a config and a list of trials for each model; run it again to resume

Other settings are those of train. One that you give is held fixed.
"""

import gmtctr
from gmtctr.cli.arguments import inside, take
from gmtctr.cli.tables import print_table
from gmtctr.reporting.figures import FIGURES, OF_PAGES
from gmtctr.reporting.text import figure


def run(arguments: list[str]) -> None:
    from gmtctr.config.command import Command

    values, overrides = take(arguments, "out")
    if (command := Command(overrides, {}, True)).show():
        return
    values["out"] = command.folder(values.get("out"), needed=True)
    trials = gmtctr.tune(*overrides, out=values["out"])
    paged = "valid_page_auc" in trials and trials["valid_page_auc"].notna().any()
    metric, *others = [*OF_PAGES, "auc", "logloss"] if paged else ["auc", "logloss"]
    lines, chosen = [], []
    for model, of_model in trials.groupby("model", sort=False):
        first, best = of_model.iloc[0], of_model[of_model["best"]].iloc[0]
        figures = [first[f"valid_{metric}"], *(best[f"valid_{n}"] for n in (metric, *others))]
        lines.append([model, len(of_model), of_model["error"].count(), *map(figure, figures)])
        changes = [
            f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
            for key, value in best["values"].items()
        ]
        chosen.append(
            f"{inside(values['out'], f'{model}.yaml')}: {' '.join(changes) or 'the defaults'}"
        )
    titles = [f"{which} {FIGURES[metric].title}" for which in ("first", "best")]
    titles += [FIGURES[name].title for name in others]
    print_table(["on validation rows", "trials", "failed", *titles], lines)
    print("", *chosen, sep="\n")
