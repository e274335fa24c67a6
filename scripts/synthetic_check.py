"""InterHAt's synthetic check: its AUC against the best possible, and where its attention goes.

    gmtctr train -m experiment=interhat_synthetic out=SWEEP
    python scripts/synthetic_check.py SWEEP

Attention is averaged over fresh rows in which the rule fires. The last two columns count the
seeds that rank the rule's fields first: with orders counted alike, and by their weights.
"""

import sys
from pathlib import Path

import numpy as np

import gmtctr
from gmtctr.reporting.collect import contests, find_runs
from gmtctr.reporting.explain.drawing import salience
from gmtctr.simulation.rules import FIRING, RULES, rule_rows
from gmtctr.simulation.settings import SimulatorSettings

TARGET = 0.01  # of AUC, for every seed


def ranked_first(shares: np.ndarray, fields: np.ndarray) -> str:
    right = sum(set(own.argsort()[-len(fields) :]) == set(fields) for own in shares)
    return f"{right} of {len(shares)}"


def main(sweep: Path) -> None:
    print("| Rule | Model | Best possible | Test AUC | Worst seed's gap ", end="")
    print("| Their share | First, orders alike | First, orders weighed |\n|---|---|" + "--:|" * 6)
    worst = 0.0
    for contest in contests(find_runs(sweep)[0]):
        data = contest.runs[0].config["data"]
        settings = SimulatorSettings.parse(data["simulate"])
        firing = rule_rows(settings, data["seed"] + 1).query(f"truth == {FIRING}")
        fields = np.array(RULES[data["simulate"]["rule"]]) - 1
        best = next(one for one in contest.contenders if not one.runs).test("auc").item()
        for model in sorted((c for c in contest.contenders if c.runs), key=lambda c: c.name):
            averages = [gmtctr.explain(run.folder, firing, rows=0)["average"] for run in model.runs]
            shares = np.array([salience(average) for average in averages])
            weighed = np.array([np.dot(own["orders"], own["by_order"]) for own in averages])
            gap = model.test("auc").min() - best
            worst = min(worst, gap)
            print(
                f"| {', '.join(f'f{k + 1}' for k in fields)} | `{model.name}` | {best:.4f} "
                f"| {model.test('auc').mean():.4f} | {gap:+.4f} "
                f"| {shares[:, fields].sum(1).mean():.0%} "
                f"| {ranked_first(shares, fields)} | {ranked_first(weighed, fields)} |"
            )
    sys.exit(f"A run is more than {TARGET} from the best possible." if -worst > TARGET else None)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
