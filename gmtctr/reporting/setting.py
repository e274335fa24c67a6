"""The data, split and graph behind a comparison, in words."""

from pathlib import Path

import numpy as np

from gmtctr.data.dataset import PARTS, Dataset
from gmtctr.data.schema import DataSettings
from gmtctr.data.times import parse_duration
from gmtctr.reporting.collect import Contest
from gmtctr.runs.folder import Run


def setting_of(contest: Contest) -> dict[str, dict[str, list[str]]]:
    """Maps a topic to its descriptions, and each to its models (none if it holds for all)."""
    datasets = {key: run.dataset() for key, run in {r.data_key: r for r in contest.runs}.items()}
    described = {key: _data(dataset) for key, dataset in datasets.items()}
    models = contest.models
    topics: dict[str, dict[str, list[str]]] = {}
    for model in models:
        run = model.runs[0]
        notes = [("Notes", note) for note in dict.fromkeys(datasets[run.data_key].notes)]
        for topic, text in (*described[run.data_key].items(), *_graph(run).items(), *notes):
            topics.setdefault(topic, {}).setdefault(text, []).append(model.name)
    topics["Notes"] = topics.pop("Notes", {})  # This moves the notes to the end.
    return {
        topic: {text: names if len(names) < len(models) else [] for text, names in texts.items()}
        for topic, texts in topics.items()
        if texts
    }


def moment(dataset: Dataset, time: int) -> str | None:
    """A time of the log as a date in UTC, or None if the log's times are not dates."""
    if not dataset.settings.timed or not dataset.clock or dataset.clock.is_ticks:
        return None
    return str(np.datetime64(int(time), "us").astype("datetime64[s]")).replace("T", " ")


def _split(data: DataSettings) -> str:
    split = data.split
    if split.valid or split.column:
        return "By file" if split.valid else f"By the column {split.column}"
    shares = " / ".join(f"{100 * share:g}%" for share in split.fractions)
    return "By date" if split.dates else f"{'By time' if data.timed else 'At random'}, {shares}"


def _data(dataset: Dataset) -> dict[str, str]:
    data, log = dataset.settings, dataset.log
    label = data.label or "every row is a click, and negatives are sampled"
    facts = {
        "Data": f"{data.name}, from {'a simulator' if data.simulate else Path(data.path).name}",
        "Label": label if data.threshold is None else f"{label} of {data.threshold:g} or more",
        "Fields": ", ".join(field.name for field in dataset.fields),
        "Split": _split(data),
    }
    for part, name in zip(range(len(PARTS)), ("Training", "Validation", "Test"), strict=True):
        rows = log.rows_of(part)
        first, last = (moment(dataset, time) for time in log.time[rows[[0, -1]]])
        period = f", {first} to {last} UTC" if first else ""
        facts[name] = f"{len(rows):,} rows, {log.label[rows].mean():.1%} clicks{period}"
    return facts


_MODES = {
    "rolling": "Rolling: a row sees every row strictly before it, as a live system would",
    "frozen": "Frozen: validation and test rows see training rows only",
    "untimed": "Untimed: training rows see those before them in a seeded order, and held-out "
    "rows see training rows only",
}


def _graph(run: Run) -> dict[str, str]:
    metrics = run.metrics
    if not metrics["reads_history"]:
        return {"History": "None: a row's own fields only"}
    late = f"; feedback comes {metrics['delay']} late" * bool(parse_duration(metrics["delay"]))
    recipe, facts = run.config["graph"], {"History": _MODES[metrics["visibility"]] + late}
    facts["Graph"] = "Edges from " + ", ".join(["the log", *run.relations()])
    if metrics.get("reads_neighbourhood"):
        drawn = f"{recipe['neighbours']} neighbours each for the user and the item"
        facts["Sampling"] = f"{recipe['sampler']}: {drawn}"
    return facts
