"""The charts of a report."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gmtctr.metrics import as_sampled
from gmtctr.reporting.charts import Axis, Chart, Series, linear_axis, log_axis, ordinal_axis
from gmtctr.reporting.collect import Contender, Contest, are_probabilities
from gmtctr.storage import fingerprint

_BINS = 10


def diagnostics(contest: Contest) -> list[Chart]:
    """The charts of learning, calibration and cost for which the runs have figures."""
    charts = [_learning(contest), _calibration(contest), *_costs(contest)]
    return [chart for chart in charts if chart]


def _finite(points: Iterable[tuple[float, Any]]) -> list[tuple[float, float]]:
    return [(x, y) for x, y in points if pd.notna(y)]


def _chart(
    title: str, note: str, x: Callable[[list[float]], Axis], y: str, series: Sequence[Series]
) -> Chart | None:
    if not (series := [one for one in series if one.points]):
        return None
    xs, ys = map(list, zip(*(point for one in series for point in one.points), strict=True))
    return Chart(title, note, x(xs), linear_axis(y, ys), series)


def _learning(contest: Contest) -> Chart | None:
    series = []
    for key, contender in enumerate(contest.contenders):
        for run in contender.runs:
            points = _finite((step["epoch"], step["auc"]) for step in run.metrics["curve"])
            series.append(Series(contender.name, key, points, dots=len(points) == 1))
    note = "A line for each seed of each neural model. A run keeps its best weights."
    return _chart("Learning", note, lambda xs: linear_axis("Epochs", xs), "Validation AUC", series)


def calibration_curve(label: np.ndarray, scores: Sequence[np.ndarray]) -> list[tuple[float, float]]:
    """The mean score and the click rate in tenths of the rows by score, with seeds pooled."""
    rows = pd.DataFrame({"score": np.concatenate(scores), "label": np.tile(label, len(scores))})
    bins = (rows["score"].rank(method="min") - 1) * _BINS // len(rows)
    return [(score, rate) for score, rate in rows.groupby(bins).mean().to_numpy().tolist()]


def _calibration(contest: Contest) -> Chart | None:
    if contest.runs[0].metrics["sampled_negatives"]:
        return None
    series = []
    for key, contender in enumerate(contest.contenders):
        if are_probabilities(contender.scores[0]):
            rate = (contender.runs or contest.runs)[0].config["data"].get("negative_rate", 1)
            scores = [as_sampled(score, rate) for score in contender.scores]
            series.append(Series(contender.name, key, calibration_curve(contest.label, scores)))
    values = [value for one in series for point in one.points for value in point]
    x, y = linear_axis("Mean score", values), linear_axis("Click rate", values)
    note = "Test rows in tenths by score. On the dashed line, scores are true probabilities."
    return Chart("Calibration", note, x, y, series, [(x.low, y.low), (x.high, y.high)])


def _short(count: float) -> str:
    size, unit = next((s, u) for s, u in ((1e6, "M"), (1e3, "k"), (1, "")) if count >= s or s == 1)
    return f"{count / size:g}{unit}"


def _costs(contest: Contest) -> list[Chart | None]:
    def against(metric: str, title: str, axis: str, note: str) -> Chart | None:
        series = [
            Series(c.name, key, _finite([(c.metric(metric).mean(), c.test("auc").mean())]))
            for key, c in enumerate(contest.contenders)
            if c.metric(metric).mean() > 0
        ]
        return _chart(title, note, lambda xs: log_axis(axis, xs, _short), "Test AUC", series)

    if len(contest.models) < 2:
        return []
    timed = "Higher and further left is better. Times depend on the machine and its load."
    counted = "Embeddings are included. For trees, the leaves are counted."
    return [
        against("train_seconds", "Accuracy against time", "Seconds of training", timed),
        against("parameters", "Accuracy against size", "Parameters", counted),
    ]


def sweeps(contest: Contest) -> list[Chart]:
    """Validation and test AUC against each setting, for models that differ only in it."""
    models, charts = contest.models, []
    for key in dict.fromkeys(key for model in models for key in model.settings):
        if key in ("data", "variant", "model.name"):
            continue
        alike = defaultdict(list)
        for model in models:
            rest = {k: value for k, value in model.settings.items() if k not in (key, "data")}
            alike[fingerprint(rest)].append(model)
        if lines := [g for g in alike.values() if len({str(m.settings.get(key)) for m in g}) > 1]:
            charts += [_sweep(key, lines, part) for part in ("valid", "test")]
    return [chart for chart in charts if chart]


def _sweep(key: str, lines: Sequence[Sequence[Contender]], part: str) -> Chart | None:
    values = {str(v := model.settings.get(key)): v for line in lines for model in line}
    names = sorted(values, key=lambda name: _numbers_first(values[name]))
    series = []
    for number, line in enumerate(lines):
        points = [
            (names.index(str(model.settings.get(key))), model.metric(part, "auc").mean())
            for model in line
        ]
        name = line[0].name.replace(f" {key}={line[0].settings.get(key)}", "")
        series.append(Series(name, number, sorted(_finite(points))))
    y, note = "Validation AUC", "Choose the setting here."
    if part == "test":
        y, note = "Test AUC", "For confirming a choice, not for making one."
    return _chart(key, note, lambda _: ordinal_axis(key, names), y, series)


def _numbers_first(value: Any) -> tuple[bool, float, str]:
    """A sort key that puts numbers first, so that None (no limit) comes after every limit."""
    is_number = isinstance(value, int | float)
    return not is_number, value if is_number else 0, str(value)
