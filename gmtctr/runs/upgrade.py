"""Turns what an earlier release stored into today's form, as it is opened.

No other module needs to know of earlier releases, and the defaults in the code are free to change.
"""

import json
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from itertools import compress, product
from typing import Any

from gmtctr.settings import leaves
from gmtctr.storage import fingerprint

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
        **{name: [] for name in ("impression", "positive", "targets", "vectors", "text")},
        "text_model": None,
        "vector_width": 64,
    },
    r"data(\.users|\.items|\.entities\..+|\.relations\..+)?": {"query": None},
    "data.simulate": {"world": "videos", "page_column": False, "products": 200},
    "data.split": {"end": None},
    "features": {"blocks": ["tally", "window"], "page": False},
    "graph": {"nearest": {"items": 3, "below": 5, "among": 1024}},
    "graph.similarity": {"co_clicks": 0.0},
    "model:interhat": {"layer_norm": True},
    "model:lightgbm": {"objective": "binary"},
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
# The defaults that have changed for graph models since the first release: key, then and now.
_CHANGED_DEFAULTS = (
    ("model.layers", 2, 1),
    ("trainer.batch_size", 256, 512),
    ("trainer.learning_rate", 2e-3, 5e-3),
    ("trainer.rate_decay", 1.0, 0.5),
    ("trainer.patience", 2, 3),
    ("trainer.patience", 4, 3),  # this and the next are gmt_paper's
    ("trainer.validations_per_epoch", 4, 2),
)
_GRAPH_MODELS = ("gmt", "gat", "graphsage", "hgt", "rgcn")


def upgraded_config(config: Config) -> Config:
    """A stored config, with each setting that it lacks at the value by which it behaved."""
    config = deepcopy(config)
    for _, section, later in _sections(config):
        for name, value in deepcopy(later).items():
            section.setdefault(name, value)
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
    data settings are the given ones, since the data's fingerprint must match in any case.
    """
    config = deepcopy(given)
    for prefix, section, later in _sections(config):
        for name in () if prefix.startswith("data.") else section.keys() & later.keys():
            keys = dict(leaves({name: later[name]}, prefix))
            if keys and stored.keys().isdisjoint(keys):
                del section[name]
    if "head" not in config and config["model"]["architecture"] in _GRAPH_MODELS:
        for key, then, now in _CHANGED_DEFAULTS:
            group, name = key.split(".")
            if (stored.get(key), config[group][name]) == (then, now):
                config[group][name] = then
    return config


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
    matching = (own for names, own in _LATER_SETTINGS.items() if re.fullmatch(names, section))
    return {name: value for own in matching for name, value in own.items()}
