"""Turns what an earlier release stored into today's form, as it is opened.

No other module needs to know of earlier releases, and the defaults in the code are free to change.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import compress, product
from pathlib import Path
from typing import Any

import numpy as np

from gmtctr.data.codecs.categories import CategoryCodec, ListCodec
from gmtctr.data.codecs.fields import FieldCodec
from gmtctr.data.codecs.ids import IdCodec
from gmtctr.data.codecs.labels import LabelCodec
from gmtctr.data.codecs.numbers import NumberCodec
from gmtctr.data.codecs.stored import Codecs
from gmtctr.data.codecs.times import TimeCodec
from gmtctr.data.content.text_model import VECTORS, vector_key, vector_text
from gmtctr.data.dataset import DESCRIPTION, Dataset
from gmtctr.data.encoders import Encoders
from gmtctr.data.schema import DRAWN, DataSettings
from gmtctr.graph.store.graph import Graph, map_parts
from gmtctr.graph.store.history import no_label_times
from gmtctr.io.chunks import Arrays, in_chunks, joined, spans
from gmtctr.settings import leaves
from gmtctr.storage import fingerprint, read_json

Config = dict[str, Any]  # a job's settings, as nested sections of JSON values
Identity = dict[str, Any]  # all that decides a job's result, by dotted key

# Every setting that the first release lacked, with the value by which a job behaved before it came.
# List each new setting here, and never change an entry. A key is a regular expression for the
# names of sections, in which a model's is `model:ARCHITECTURE`.
_LATER_SETTINGS: dict[str, Config] = {
    "": {
        "head": {
            "kind": "shared_bottom",
            "width": 64,
            "experts": 3,
            "weight": 1.0,
            "base_rate": False,
            "calibrate": False,
        },
    },
    "data": {
        **dict.fromkeys(("added", "page", "position", "weight", "label_time", "window", "event")),
        **dict.fromkeys(("triples", "history")),
        **{name: [] for name in ("impression", "positive", "targets", "vectors", "text")},
        "text_model": None,
        "forgotten": [],
        "max_age": None,
        "vector_width": 64,
        "zone": None,
        "known": [],
        "audit": False,
    },
    r"data(\.users|\.items|\.entities\..+|\.relations\..+)?": {"query": None},
    r"data\.relations\..+": {"directed": False, "weight": None},
    "data.simulate": {"world": "videos", "page_column": False, "products": 200},
    "data.split": {"end": None},
    "features": {"blocks": ["tally", "window"], "page": False, "tolerance": 0.0},
    "graph": {
        "nearest": {"items": 3, "below": 5, "among": 1024},
        "folds": 1,
        "rank": 0,
        "bridges": 0,
    },
    "graph.similarity": {"co_clicks": 0.0, "vectors": 0.0},
    "head": {"balance": False},
    "model:(gmt|gmt_page|gat|graphsage|hgt|rgcn)": {"counter_pieces": 0},
    "model:interhat": {"layer_norm": True},
    "model:lightgbm": {"objective": "binary", "rounding": False},
    "trainer": {
        "warmup_steps": 0,
        "schedule": "constant",
        "schedule_epochs": None,
        "final_rate": 0.05,
        "page_loss": 1.0,
        "loaders": None,
        **dict.fromkeys(("min_gain", "min_page_gain", "min_epochs", "loader_share"), 0.0),
    },
}
_MENDS = (("features", "tolerance"), ("model", "rounding"))  # later settings that mend a fault
# The defaults that have changed for graph models since the second release: key, then and now.
_CHANGED_LATELY = (("model.consistency", 0.1, 0.0),)
_CHANGED_DEFAULTS = (  # and since the first
    *_CHANGED_LATELY,
    ("model.layers", 2, 1),
    ("trainer.batch_size", 256, 512),
    ("trainer.learning_rate", 2e-3, 5e-3),
    ("trainer.rate_decay", 1.0, 0.5),
    ("trainer.patience", 2, 3),
    ("trainer.patience", 4, 3),  # this and the next are gmt_paper's
    ("trainer.validations_per_epoch", 4, 2),
)
_LATER_BLOCKS = ("walks", "spectral", "standing", "moments")
_GRAPH_MODELS = ("gmt", "gmt_page", "gat", "graphsage", "hgt", "rgcn")


def upgraded_config(config: Config) -> Config:
    """A stored config, with each setting that it lacks at the value by which it behaved."""
    config = deepcopy(config)
    for _, section, later in _sections(config):
        for name, value in deepcopy(later).items():
            section.setdefault(name, value)
    return config


def inheritable_config(stored: Config) -> Config:
    """A run's config for a new job to build on. That job does not inherit a fault, since mended."""
    config = upgraded_config(stored)
    for section, name in _MENDS:
        if name not in stored[section]:
            config[section].pop(name, None)
    return config


def without_later_settings(config: Config) -> Config:
    """The config without the settings that change nothing, if the first release lacked them.

    A fingerprint of it therefore stays the same when a release adds a setting.
    """
    config = json.loads(json.dumps(config))
    for _, section, later in reversed(list(_sections(config))):
        for name in section.keys() & later.keys():
            if section[name] == later[name]:
                del section[name]
    return config


def earlier_values(job: Identity) -> Identity:
    """The value that each later setting of this job has wherever it was not stored."""
    found: Identity = {}
    for prefix in {"", *(key[: dot.end()] for key in job for dot in re.finditer(r"\.", key))}:
        found.update(leaves(_later_in(prefix, job["model.architecture"]), prefix))
    return found


def resumed_config(given: Config, stored: Identity) -> Config:
    """The config that the command behind `given` made in the release that `stored` its job.

    It lacks the settings that have come since, and a default that has changed is as it was. Its
    data settings are the given ones under the rules of then, since the fingerprint must match.
    """
    config = deepcopy(given)
    for prefix, section, later in _sections(config):
        for name in () if prefix.startswith("data.") else section.keys() & later.keys():
            keys = dict(leaves({name: later[name]}, prefix))
            if keys and stored.keys().isdisjoint(keys):
                del section[name]
    if "rank" not in config["graph"]:  # then the default blocks and monitor had not changed yet
        for group, name in (("features", "blocks"), ("model", "node_features")):
            if name in config[group]:
                config[group][name] = [b for b in config[group][name] if b not in _LATER_BLOCKS]
        if config["trainer"]["monitor"] == "both":
            config["trainer"]["monitor"] = "auc"
    if "data" in config and not stored.get("data.audit"):
        config["data"] |= earlier_rules(config["data"]["negatives"])
    if "rank" not in config["graph"] and config["model"]["architecture"] in _GRAPH_MODELS:
        for key, then, now in _CHANGED_LATELY if "head" in config else _CHANGED_DEFAULTS:
            group, name = key.split(".")
            if (stored.get(key), config[group][name]) == (then, now):
                config[group][name] = then
    return config


def earlier_rules(negatives: Config) -> Config:
    """The data settings with which earlier releases read a log, given today's `negatives`."""
    if negatives["sampler"] == "mixed":
        each = 1 if negatives == DRAWN else negatives["per_positive"]
        negatives = {"sampler": "popularity", "per_positive": each}
    return {"audit": False, "negatives": negatives}


def checkpoint_settings(record: Mapping[str, Any]) -> Identity:
    """The second release left some values out of a checkpoint's job, but listed their keys."""
    return dict.fromkeys(record.get("settings", ())) | record["job"]


def upgraded_search(
    record: Mapping[str, Any], given: Config, space: str, data_key: str
) -> Identity | None:
    """The settings of a search, or None if they cannot be those of the `given` command.

    Format 1 stored only their fingerprint, so each choice of the defaults that changed is tried.
    """
    if record["format_version"] > 1:
        return dict(record["job"])
    for chosen in product((False, True), repeat=len(_CHANGED_DEFAULTS)):
        values = {key: then for key, then, _ in compress(_CHANGED_DEFAULTS, chosen)}
        config = resumed_config(given, dict.fromkeys(record.get("settings", ())) | values)
        if fingerprint(without_later_settings(config), space, data_key) == record["key"]:
            return dict(leaves(config), data=data_key, search=space)
    return None


def open_dataset(folder: Path) -> Dataset:
    """A stored data set of any format."""
    stored = read_json(folder / DESCRIPTION)
    if "settings" in stored:
        stored["settings"] = upgraded_config({"data": stored["settings"]})["data"]
    if stored.get("format_version") != 1:
        return Dataset.load(folder, stored)
    blank = Codecs(
        time=None, label=None, context={}, outcomes={}, ids={}, features={}, entity_times={}
    )
    dataset = Dataset.load(folder, stored | {"format_version": 2, "codecs": blank})
    return replace(dataset, codecs=_recovered_codecs(dataset, stored["clock"]))


def open_graph(folder: Path) -> Graph:
    """A stored graph of any format."""
    names = read_json(folder / "graph.json")
    if names.get("format_version") != 1:
        return Graph.load(folder)
    arrays = map_parts(folder)
    # It has no label times, and no block of its runs reads the log's times.
    no_times = {"log_time": np.zeros(0, np.int64), "log_size": np.zeros(1, np.int64)}
    arrays["history"] |= no_label_times() | no_times
    _narrow(arrays["edges"], arrays["history"])
    return Graph.assembled(folder, names | {"sum_shift": 0}, arrays)


def upgraded_metrics(stored: dict[str, Any]) -> dict[str, Any]:
    """Earlier releases stored no warnings, and no figures without new events."""
    return {"warnings": [], "test_without_events": None} | stored


def upgraded_correction(stored: dict[str, Any]) -> dict[str, Any]:
    """A run of format 1 has one target, whose log-odds are only shifted."""
    current = stored if "slope" in stored else {"shift": [stored["shift"]], "slope": [1.0]}
    return {"stale": []} | current


def upgraded_checkpoint(record: dict[str, Any]) -> dict[str, Any]:
    """In the first release, every gain counted, so the best metric was also the one to beat."""
    progress = record["progress"]
    return record | {"progress": {"reference": progress["merit"]} | progress}


def _sections(config: Config) -> Iterator[tuple[str, Config, Config]]:
    """Each section with its dotted prefix and its later settings, before the sections inside it."""
    architecture = config.get("model", {}).get("architecture", "")
    waiting: list[tuple[str, Any]] = [("", config)]
    while waiting:
        prefix, value = waiting.pop()
        if isinstance(value, dict):
            yield prefix, value, _later_in(prefix, architecture)
            waiting += [(f"{prefix}{name}.", inner) for name, inner in value.items()]
        elif isinstance(value, list):
            waiting += [(prefix, inner) for inner in value]


def _later_in(prefix: str, architecture: str) -> Config:
    section = re.sub(r"^model\b", lambda _: f"model:{architecture}", prefix.removesuffix("."))
    matching = (later for names, later in _LATER_SETTINGS.items() if re.fullmatch(names, section))
    return {name: value for later in matching for name, value in later.items()}


def _recovered_codecs(dataset: Dataset, clock: dict[str, Any] | None) -> Codecs:
    """Format 1 stored no codecs, so they are worked out from what it did store."""
    data, times, entities = dataset.settings, dataset.log.time, dataset.entities
    outcomes = _field_codecs(dataset.outcomes, data)
    time, label = None, outcomes.get(data.label or "")
    if clock:
        first = times[0] or times[min(int(times.searchsorted(1)), len(times) - 1)]
        time = TimeCodec(clock["spelling"], data.time_format, int(first), clock["typical"])
    if not isinstance(label, NumberCodec):
        label = _number_codec(np.array([0.5, data.threshold or 1]), data)
    return Codecs(
        time=time,
        label=LabelCodec(label, data.threshold) if data.label else None,
        context=_field_codecs(dataset.context, data),
        outcomes=outcomes,
        ids={name: IdCodec.fit(known.ids, data.anonymous) for name, known in entities.items()},
        features={name: _field_codecs(entities[name].encoders, data) for name in data.tables},
        entity_times=dict.fromkeys(data.tables, time) if time else {},
    )


def _field_codecs(encoders: Encoders, data: DataSettings) -> dict[str, FieldCodec]:
    codecs: dict[str, FieldCodec] = {}
    for field, fitted in zip(encoders.fields, encoders.fitted, strict=True):
        if field.kind == "numeric":
            codecs[field.name] = _number_codec(fitted["value"].to_numpy(), data)
        elif field.kind == "list":
            codecs[field.name] = ListCodec(data.list_separator(field.name))
        elif not field.is_id:
            codecs[field.name] = CategoryCodec()
    return codecs


def _number_codec(values: np.ndarray, data: DataSettings) -> NumberCodec:
    """Reads 1,234 and 1.234 as whichever number is more like these training `values`."""
    if data.decimal:
        return NumberCodec(data.decimal == "comma", data.decimal == "point", data.decimal)
    whole, large = bool((values % 1 == 0).all()), bool(np.abs(values).max() >= 1000)
    two_decimals = bool((values.round(2) == values).all())
    return NumberCodec(whole and large, whole or (large and two_decimals))


def _narrow(edges: Arrays, history: Arrays) -> None:
    """In format 1, log rows are int64, and `by_neighbour` holds positions among all edges."""

    def offsets(span: slice) -> np.ndarray:
        lists = np.searchsorted(edges["start"], np.arange(span.start, span.stop), side="right") - 1
        return (edges["by_neighbour"][span] - edges["start"][lists]).astype(np.int32)

    edges["by_neighbour"] = joined(map(offsets, spans(len(edges["by_neighbour"]))))
    for part in (edges, history):
        part["row"] = in_chunks(lambda rows: rows.astype(np.int32), part["row"])


# What brings an event store of format 1 to format 2. Its changes have no stamps, so those count up
# from `start`. Whether they are corrections is null, since each replaced the versions before it.
STORE_1_TO_2 = (
    "ALTER TABLE gmtctr_changes ADD COLUMN stamp BIGINT",
    "ALTER TABLE gmtctr_changes ADD COLUMN corrected BOOLEAN",
    "ALTER TABLE gmtctr_about ADD COLUMN stamp BIGINT",
    "ALTER TABLE gmtctr_about ADD COLUMN pruned_stamp BIGINT",
    "UPDATE gmtctr_about "
    "SET format_version = 2, stamp = {start} + last, pruned_stamp = {start} + pruned",
)


def journal_changes(lines: Iterable[Sequence[Any]], run: Path) -> Iterator[dict[str, Any]]:
    """The lines of the table `changes` of a journal of format 1, as the rows of an event store."""
    described = "".join(file.read_text("utf-8") for file in run.glob("data*/dataset.json"))
    revision = re.search(r'"revision": "(\w+)"', described)  # of the run's text model
    for number, entity, key, replaces, time, parsed, given in lines:
        cells, values = json.loads(given), json.loads(parsed)
        # The first release kept a fraction as text, which a decimal comma would now change.
        for part in values.keys() & {"context", "outcomes", "fields"}:
            for name, value in values[part].items():
                if name in cells and isinstance(value, float) and value % 1:
                    cells[name] = value
                if revision and isinstance(value, dict):
                    vector = {vector_key(revision[1], value["text"]): vector_text(value["vector"])}
                    cells[VECTORS] = cells.get(VECTORS, {}) | vector
        yield {
            "number": number,
            "entity": entity,
            "key": key or f"#{number}-{hashlib.sha256(given.encode()).hexdigest()[:12]}",
            "replaces": replaces,
            "time": time,
            "given": json.dumps(cells),
        }
