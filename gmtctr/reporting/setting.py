"""The data, split and graph behind a comparison, in words."""

from pathlib import Path

from gmtctr.data.dataset import PARTS, Dataset
from gmtctr.data.schema import DataSettings
from gmtctr.data.times import parse_duration
from gmtctr.experiments.spans import span_of
from gmtctr.reporting.collect import Contest
from gmtctr.runs.folder import Run


def setting_of(contest: Contest) -> dict[str, dict[str, list[str]]]:
    """Maps a topic to its descriptions, and each to its models (none if it holds for all)."""
    datasets = contest.datasets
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


def _split(data: DataSettings) -> str:
    split = data.split
    if split.valid or split.column:
        return "By file" if split.valid else f"By the column {split.column}"
    shares = " / ".join(f"{100 * share:g}%" for share in split.fractions)
    return "By date" if split.dates else f"{'By time' if data.timed else 'At random'}, {shares}"


def _data(dataset: Dataset) -> dict[str, str]:
    data, log = dataset.settings, dataset.log
    label = data.label or " or ".join(data.positive)
    label = label or "every row is a positive, and negatives are sampled"
    facts = {
        "Data": f"{data.name}, from {'a simulator' if data.simulate else Path(data.path).name}",
        "Label": label if data.threshold is None else f"{label} of {data.threshold:g} or more",
        "Fields": ", ".join(field.name for field in dataset.fields),
        "Split": _split(data),
    }
    optional = {"Pages": data.page, "Weights": data.weight, "Window": data.window}
    optional["Targets"] = ", ".join(target.name for target in data.further_targets)
    facts |= {topic: text for topic, text in optional.items() if text}
    for part, name in zip(range(len(PARTS)), ("Training", "Validation", "Test"), strict=True):
        rows = log.rows_of(part)
        period = f", {span}" if (span := span_of(dataset, part)) else ""
        rate = f"{log.label[rows].mean():.1%} with {positive_words(data)}"
        facts[name] = f"{len(rows):,} rows, {rate}{period}"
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


def positive_words(data: DataSettings, name: str | None = None) -> str:
    """What a positive row has, for the label or else the target of this name."""
    target = next((t for t in data.all_targets if t.name == name), data.all_targets[0])
    if target.threshold is not None:
        return f"'{target.label}' of {target.threshold:g} or more"
    return "a positive label" if target.name.lower() in ("label", "y") else f"'{target.name}'"
