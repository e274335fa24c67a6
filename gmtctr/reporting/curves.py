"""The charts of a report."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gmtctr.inference.judged import EvaluationRows
from gmtctr.metrics import CALIBRATION_BINS, PAGE_FIGURES
from gmtctr.reporting.charts import Axis, Chart, Series, linear_axis, log_axis, ordinal_axis
from gmtctr.reporting.collect import Contender, Contest, are_probabilities
from gmtctr.reporting.figures import FIGURES
from gmtctr.storage import fingerprint


def diagnostics(contest: Contest) -> list[Chart]:
    """The charts of learning, calibration and cost for which the runs have figures."""
    charts = [_learning(contest), _calibration(contest), *_costs(contest)]
    return [chart for chart in charts if chart]


def line_chart(
    title: str,
    note: str,
    x: Callable[[list[float]], Axis],
    y: str,
    series: Sequence[Series],
    level: float | None = None,
) -> Chart | None:
    """Missing values are left out, which may leave no chart. `level` gets a dashed line."""
    series = [replace(one, points=[p for p in one.points if pd.notna(p[1])]) for one in series]
    if not (series := [one for one in series if one.points]):
        return None
    xs, ys = map(list, zip(*(point for one in series for point in one.points), strict=True))
    if level is None:
        return Chart(title, note, x(xs), linear_axis(y, ys), series)
    axis = x(xs)
    guide = [(axis.low, level), (axis.high, level)]
    return Chart(title, note, axis, linear_axis(y, [*ys, level], "+"), series, guide)


def _learning(contest: Contest) -> Chart | None:
    series, name = [], "page_auc" if contest.metric in PAGE_FIGURES else "auc"
    for key, contender in enumerate(contest.contenders):
        for run in contender.runs:
            points = [(step["epoch"], step.get(name)) for step in run.metrics["curve"]]
            series.append(Series(contender.name, key, points, dots=False))
    note = "A line for each seed of each neural model. A run keeps its best weights."
    y = f"Validation {FIGURES[name].title}"
    return line_chart("Learning", note, lambda xs: linear_axis("Epochs", xs), y, series)


def calibration_curve(
    judged: EvaluationRows, scores: Sequence[np.ndarray]
) -> list[tuple[float, float]]:
    """The mean score and the click rate in tenths of the rows by score, with seeds pooled."""
    weight = np.ones(len(judged)) if judged.weight is None else judged.weight.astype(np.float64)
    weight, label = (np.tile(values, len(scores)) for values in (weight, judged.label))
    score = np.concatenate(scores)
    rows = pd.DataFrame({"score": weight * score, "label": weight * label, "weight": weight})
    tied = rows[weight > 0].groupby(score[weight > 0]).sum()
    bins = (tied["weight"].cumsum() - tied["weight"]) * CALIBRATION_BINS // weight.sum()
    sums = tied.groupby(bins).sum()
    return list(zip(sums["score"] / sums["weight"], sums["label"] / sums["weight"], strict=True))


def _calibration(contest: Contest) -> Chart | None:
    if contest.runs[0].metrics["sampled_negatives"]:
        return None
    series = []
    for key, contender in enumerate(contest.contenders):
        if are_probabilities(contender.scores[0]):
            points = calibration_curve(contest.rows, contender.scores)
            series.append(Series(contender.name, key, points))
    values = [value for one in series for point in one.points for value in point]
    x, y = linear_axis("Mean score", values), linear_axis("Share of positives", values)
    note = "Test rows in tenths by score. On the dashed line, scores are true probabilities."
    return Chart("Calibration", note, x, y, series, [(x.low, y.low), (x.high, y.high)])


def _short(count: float) -> str:
    size, unit = next((s, u) for s, u in ((1e6, "M"), (1e3, "k"), (1, "")) if count >= s or s == 1)
    return f"{count / size:g}{unit}"


def _costs(contest: Contest) -> list[Chart | None]:
    figure = FIGURES[contest.metric]

    def against(metric: str, title: str, axis: str, note: str) -> Chart | None:
        series = [
            Series(c.name, key, [(c.metric(metric).mean(), c.test(contest.metric).mean())])
            for key, c in enumerate(contest.contenders)
            if c.metric(metric).mean() > 0
        ]
        return line_chart(
            title, note, lambda xs: log_axis(axis, xs, _short), f"Test {figure.title}", series
        )

    if len(contest.models) < 2:
        return []
    way = "Nearer 1" if figure.ideal else "Higher" if figure.sign > 0 else "Lower"
    timed = f"{way} and further left is better. Times depend on the machine and its load."
    counted = "Embeddings are included. For trees, the leaves are counted."
    return [
        against("train_seconds", "Accuracy against time", "Seconds of training", timed),
        against("parameters", "Accuracy against size", "Parameters", counted),
    ]


def sweeps(contest: Contest) -> list[Chart]:
    """The validation and test figure against each setting, for models that differ only in it."""
    models, charts = contest.models, []
    for key in dict.fromkeys(key for model in models for key in model.settings):
        if key in ("data", "variant", "model.name"):
            continue
        alike = defaultdict(list)
        for model in models:
            rest = {k: value for k, value in model.settings.items() if k not in (key, "data")}
            alike[fingerprint(rest)].append(model)
        if lines := [g for g in alike.values() if len({str(m.settings.get(key)) for m in g}) > 1]:
            charts += [_sweep(key, lines, part, contest.metric) for part in ("valid", "test")]
    return [chart for chart in charts if chart]


def _sweep(key: str, lines: Sequence[Sequence[Contender]], part: str, metric: str) -> Chart | None:
    values = {str(v := model.settings.get(key)): v for line in lines for model in line}
    names = sorted(values, key=lambda name: _numbers_first(values[name]))
    series = []
    for number, line in enumerate(lines):
        points = [
            (names.index(str(model.settings.get(key))), model.metric(part, metric).mean())
            for model in line
        ]
        name = line[0].name.replace(f" {key}={line[0].settings.get(key)}", "")
        series.append(Series(name, number, sorted(points)))
    y, note = f"Validation {FIGURES[metric].title}", "Choose the setting here."
    if part == "test":
        y, note = f"Test {FIGURES[metric].title}", "For confirming a choice, not for making one."
    return line_chart(key, note, lambda _: ordinal_axis(key, names), y, series)


def _numbers_first(value: Any) -> tuple[bool, float, str]:
    """A sort key that puts numbers first, so that None (no limit) comes after every limit."""
    is_number = isinstance(value, int | float)
    return not is_number, value if is_number else 0, str(value)
