"""From chosen configs and overrides to the checked settings of each job."""

import glob
import math
import re
from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache
from importlib.resources import files
from itertools import chain, product
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gmtctr.config.inheritance import BUILDING, for_retraining, inherited
from gmtctr.config.overrides import GROUPS, MAX_JOBS, parse_overrides
from gmtctr.config.yaml_files import is_yaml, read_settings
from gmtctr.errors import InputError, suggest
from gmtctr.experiments.limits import check_limits
from gmtctr.experiments.search import Search
from gmtctr.experiments.settings import Job
from gmtctr.models.base import NetworkSettings
from gmtctr.models.registry import architecture
from gmtctr.settings import leaves
from gmtctr.storage import fingerprint

_DATA_PATH = re.compile(
    r"data\.(path|split\.(valid|test)"
    r"|(users|items|triples|history|(entities|relations)\.[^.]+)(\.path)?)"
)
_FILE_SEARCH = "file_search"  # merged by us, since Hydra cannot replace a range by a list


def config_names(group: str) -> list[str]:
    folder = files("gmtctr.graphs" if group == "graph" else "gmtctr.conf") / group
    return sorted(
        p.name.removesuffix(".yaml") for p in folder.iterdir() if p.name.endswith(".yaml")
    )


def compose_job(values: Mapping[str, Any]) -> Job:
    """`values` holds a config's name or path for each group, and values under dotted keys."""
    return _compose(values)[0]


def compose_retraining(run: Path, values: Mapping[str, Any], from_weights: bool) -> Job:
    """The job of `run`, with the changes in `values`."""
    start = {"init_from": str(run)} if from_weights else {}
    return _compose({**values, **start}, for_retraining(run, values))[0]


def compose_searches(choices: Mapping[str, list[Any]]) -> dict[str, Search]:
    """A search for each model, by the name of its files. A setting that is given is not tuned."""
    _refuse_refit(choices)
    for key, values in choices.items():
        if key == "experiment" or (key != "model" and len(values) > 1):
            raise InputError(f"{key}: tune takes several models, and one value of anything else.")
    given = {key: values[0] for key, values in choices.items()}
    searches = {}
    for model in dict.fromkeys(choices.get("model", ["gmt"])):
        job, space = _compose(given | {"model": model})
        fixed = [f"{key}." for key, _ in leaves(given) if key not in GROUPS]
        free = {
            key: values
            for key, values in space.items()
            if values is not None and not f"{key}.".startswith(tuple(fixed))
        }
        if not free:
            raise InputError(
                f"model={model} has nothing left to tune: add a search: to its config."
            )
        if (name := _file_name(job.model.name)) in searches:
            raise InputError(f"Two models are called '{name}'. Rename one.")
        searches[name] = Search.parse(job, free)
    return searches


def _compose(
    values: Mapping[str, Any], earlier: dict[str, Any] | None = None
) -> tuple[Job, dict[str, Any]]:
    """A job, and its model's search space. `earlier` are the settings of a run, as defaults."""
    chosen = {"data": "log" if "data.path" in values else "simulated", "model": "gmt"}
    chosen |= {group: str(values[group]) for group in GROUPS if group in values}
    config = _load(chosen)
    for group in ("data", "model"):
        config[group].setdefault("name", Path(chosen[group]).stem)
    earlier = earlier or inherited(values)
    for group in _preferred_groups(config["model"]):  # the run's or the model's, unless chosen
        preferred = config["model"].pop(group, {})
        config[group] = _merged(earlier.pop(group, preferred), config.get(group, {}))
    shared = config.pop("search")
    own = config["model"].pop("search", {}) | config["model"].pop(_FILE_SEARCH, {})
    source = config["data"].pop("source", None)
    if is_yaml(chosen["data"]) and (
        config["data"].get("root") or not config["data"].get("download")
    ):
        root = config["data"].get("root") or "."
        if root != "???":
            config["data"]["root"] = str(_path(chosen["data"]).parent / Path(root).expanduser())
    config["data"] = _for_files_present(config["data"], values.get("data.root"))

    if earlier:
        config |= earlier
        config["data"].setdefault("split", {})["hold_out"] = not values.get("refit")
    stored = is_yaml(chosen["data"]) or "data" in earlier  # only paths in there follow its root
    for key, value in sorted(values.items()):  # a section before the keys inside it
        follows_root = stored and _DATA_PATH.fullmatch(key) and "data.root" not in values
        if isinstance(value, str) and (follows_root or key in BUILDING):
            value = str(_path(value))
        if key not in GROUPS:
            _assign(config, key, value)
    split = config["data"].get("split") or {}
    if (
        config["data"].get("time", "") is None
        and "data" not in earlier
        and set(split) <= {"fractions"}
    ):
        config["data"]["split"] = split | {"random": True}  # or the audit would look for a time
    if config["data"].get("root") == "???":
        hint = f" Get them from {source}." if source else ""
        raise InputError(
            f"data={chosen['data']} needs data.root=FOLDER, where its files are.{hint}"
        )
    job = check_limits(Job.parse(config))
    return job, shared | own if isinstance(job.model, NetworkSettings) else own


def _for_files_present(data: dict[str, Any], root: Any) -> dict[str, Any]:
    """A data config with the settings under `if_present` for the first file that its root has.

    Those settings may hold an `if_present` of their own.
    """
    forms = data.pop("if_present", None) or {}
    if not (isinstance(forms, dict) and all(isinstance(form, dict) for form in forms.values())):
        raise InputError("data.if_present must map the names of files to settings.")
    folder = _path(str(root or data.get("root") or "."))
    for name, form in forms.items():
        if (folder / str(name)).exists() or glob.glob(str(name), root_dir=folder):  # noqa: PTH207
            return _for_files_present(_merged(data, form), root)
    return data


def _preferred_groups(model: Mapping[str, Any]) -> tuple[str, ...]:
    """The sections that a model's config may set. A model may have its own setting `features`."""
    own = "features" in model and architecture(str(model.get("architecture"))).settings.model_fields
    return ("trainer", "graph") if own and "features" in own else ("trainer", "graph", "features")


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Values under dotted keys, as sections."""
    config: dict[str, Any] = {}
    for key, value in sorted(values.items()):
        _assign(config, key, value)
    return config


def compose_sweep(choices: Mapping[str, list[Any]]) -> dict[str, Job]:
    """A job for each combination of values, by the name of its folder."""
    _refuse_refit(choices)
    choices = dict(choices)
    variants: dict[str | None, list[str]] = {None: []}
    shared: list[str] = []
    if "experiment" in choices:
        experiment = _load({"experiment": choices.pop("experiment")[0]})["experiment"]
        shared, variants = experiment.get("overrides", []), experiment.get("variants", variants)
        for key in choices.keys() & parse_overrides([*chain(*variants.values())], multirun=True):
            raise InputError(f"{key} is what this experiment varies. Pick with variant=NAME.")
        for name in (picked := choices.pop("variant", None)) or ():
            if name not in variants:
                raise InputError(f"variant: no '{name}'. {suggest(name, map(str, variants))}")
        variants = {name: variants[name] for name in picked or variants}

    jobs: dict[str, Job] = {}
    for variant, own in variants.items():
        merged = parse_overrides([*shared, *own], multirun=True) | choices
        swept = [k for k, v in merged.items() if len(v) > 1 and k not in ("model", "seed")]
        if len(jobs) + math.prod(map(len, merged.values())) > MAX_JOBS:
            raise InputError(f"A sweep is limited to {MAX_JOBS:,} jobs. Give fewer values.")
        for combination in product(*merged.values()):
            values = dict(zip(merged, combination, strict=True))
            job = compose_job({"variant": variant} | values)
            words = [variant or job.model.name, *(f"{k.split('.')[-1]}-{values[k]}" for k in swept)]
            name = f"{_file_name('_'.join(words))}_seed-{job.seed}"
            if jobs.get(name, job) != job:
                name += f"_{len(jobs)}"
            jobs[name] = job
    return jobs


def _refuse_refit(choices: Mapping[str, list[Any]]) -> None:
    if any(choices.get("refit", ())):
        raise InputError("refit= gives no figures to compare. Run it as one job of train.")


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", text).strip("-.")[:150]


def _path(name: str) -> Path:
    return Path(name).expanduser().absolute()


def _load(chosen: Mapping[str, str]) -> dict[str, Any]:
    known = {group: _known(group, name) for group, name in chosen.items()}
    try:
        return deepcopy(_composed(*(f"{group}={name}" for group, name in known.items())))
    except (HydraException, ValueError) as error:  # the latter is about a file's `defaults`
        message = " ".join(str(error).split("\n\n")[0].splitlines()[:2])
        for group, name in known.items():
            message = message.replace(f"{group}/{name}", chosen[group])
        raise InputError(message) from None


@lru_cache
def _composed(*overrides: str) -> Any:
    """Hydra is slow, and a sweep's jobs mostly choose the same configs."""
    with initialize_config_module("gmtctr.conf", version_base="1.3"):
        return OmegaConf.to_container(compose("config", list(overrides)), resolve=False)


def _known(group: str, name: str) -> str:
    """The name under which Hydra finds a config; a user's file is registered first."""
    if not is_yaml(name):
        if name not in config_names(group):
            raise InputError(f"{group}: no config '{name}'. {suggest(name, config_names(group))}")
        return name
    try:
        content = read_settings(_path(name), name)
        if group == "model" and "search" in content:
            content[_FILE_SEARCH] = content.pop("search") or {}
            if not isinstance(content[_FILE_SEARCH], dict):
                raise InputError(f"In {name}, search must hold lines of key: values.")
        alias = f"file_{fingerprint(name, repr(content))}"
        ConfigStore.instance().store(alias, content, group=group)
    except FileNotFoundError:
        raise InputError(f"{group}: there is no file {name}.") from None
    except (OmegaConfBaseException, RecursionError) as error:  # OmegaConf parses each ${...}
        raise InputError(f"{name} cannot be read: {' '.join(str(error).split())}") from None
    return alias


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _assign(config: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for section in sections:
        inner = config.get(section)
        if not isinstance(inner, dict):  # a table given as a bare path gains further settings
            config[section] = {"path": inner} if isinstance(inner, str) else {}
        config = config[section]
    if isinstance(config.get(last), dict) and isinstance(value, str) and "path" in config[last]:
        value = {"path": value}
    config[last] = _merged(config.get(last), value) if value != {} else value
