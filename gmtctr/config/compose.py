"""From chosen configs and overrides to the checked settings of each job."""

import glob
import math
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from fnmatch import fnmatchcase
from itertools import chain, product
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from gmtctr.config.inheritance import BUILDING, for_retraining, inherited
from gmtctr.config.interpolation import DATA_PATH, one_moment, resolved
from gmtctr.config.overrides import GROUPS, MAX_JOBS, OF_COMMANDS, parse_overrides
from gmtctr.config.search_path import BUILT_IN, FILE_SEARCH, Configs
from gmtctr.config.yaml_files import is_yaml
from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError, suggest
from gmtctr.experiments.limits import check_limits
from gmtctr.experiments.search import Search
from gmtctr.experiments.settings import Job
from gmtctr.models.base import NetworkSettings
from gmtctr.models.registry import architecture
from gmtctr.settings import leaves
from gmtctr.storage.mirror import shown
from gmtctr.storage.objects import Objects, located, url_of

_DATA_PATH = re.compile(rf"data\.({DATA_PATH})")
_SECTIONS = ("data", "model", "graph", "trainer")


def config_names(group: str) -> list[str]:
    return BUILT_IN.names(group)


def compose_job(values: Mapping[str, Any]) -> Job:
    """`values` holds a config's name or path for each group, and values under dotted keys."""
    return Draft(values).job()


def compose_retraining(
    run: Path, values: Mapping[str, Any], from_weights: bool, configs: Configs = BUILT_IN
) -> Job:
    """The job of `run`, with the changes in `values`."""
    start = {"init_from": shown(run)} if from_weights else {}
    values = _with_primary(values, configs)
    return Draft({**values, **start}, configs, for_retraining(run, values)).job()


@one_moment()
def compose_searches(
    choices: Mapping[str, list[Any]], configs: Configs = BUILT_IN
) -> dict[str, Search]:
    """A search for each model, by the name of its files. A setting that is given is not tuned."""
    _refuse_refit(choices)
    for key, values in choices.items():
        if key == "experiment" or (key != "model" and len(values) > 1):
            raise InputError(f"{key}: tune takes several models, and one value of anything else.")
    given = {key: values[0] for key, values in choices.items()}
    searches = {}
    for model in dict.fromkeys(choices.get("model", [None])):
        draft = Draft(given | ({"model": model} if model else {}), configs)
        job, fixed = draft.job(), [f"{key}." for key, _ in leaves(draft.values)]
        space = draft.space
        if isinstance(job.model, NetworkSettings):
            space = draft.shared_space | space
        free = {
            key: values
            for key, values in space.items()
            if values is not None and not f"{key}.".startswith(tuple(fixed))
        }
        if not free:
            raise InputError(
                f"model={job.model.name} has nothing left to tune: add a search: to its config."
            )
        if (name := _file_name(job.model.name)) in searches:
            raise InputError(f"Two models are called '{name}'. Rename one.")
        searches[name] = Search.parse(job, free)
    return searches


class Draft:
    """A job's settings as they were written. `earlier` are the settings of a run, as defaults."""

    def __init__(
        self,
        values: Mapping[str, Any],
        configs: Configs = BUILT_IN,
        earlier: dict[str, Any] | None = None,
    ) -> None:
        self._configs = configs
        self.typed, values = values, _with_primary(values, configs)
        self.earlier = earlier = earlier or inherited(values)
        self.chosen = chosen = _groups(values, configs)
        self.values = {key: value for key, value in values.items() if key not in chosen}
        self.data = chosen.setdefault("data", "log" if "data.path" in values else "simulated")
        if "model.architecture" not in values.keys() - self.typed.keys():  # a whole model, inline
            chosen.setdefault("model", "gmt")
        composed = configs.compose(chosen)
        self.hydra = composed["hydra"]
        self.config = config = {group: composed.get(group) or {} for group in _SECTIONS}
        for group in ("data", "model"):
            config[group].setdefault("name", Path(chosen.get(group, group)).stem)
        for group in _preferred_groups(config["model"]):  # the run's or the model's, unless chosen
            preferred = config["model"].pop(group, {})
            config[group] = _merged(earlier.pop(group, preferred), config.get(group, {}))
        self.shared_space = composed.get("search") or BUILT_IN.compose({})["search"]
        self.space = config["model"].pop("search", {}) | config["model"].pop(FILE_SEARCH, {})

    def written(self) -> dict[str, Any]:
        """Every setting that `${...}` can refer to, with the defaults and with Hydra's own."""
        config = _assigned(self.config | self.earlier, self.values)
        model = architecture(str(config["model"].get("architecture"))).settings
        defaults = _defaults(Job) | {"data": _defaults(DataSettings), "model": _defaults(model)}
        form = self.hydra["job"]["config"]["override_dirname"]
        typed = sorted(self.typed.keys() - {*form["exclude_keys"]})
        pairs = (f"{key}{form['kv_sep']}{self.typed[key]}" for key in typed)
        self.hydra["job"]["override_dirname"] = form["item_sep"].join(pairs)
        self.hydra["runtime"]["cwd"] = str(Path.cwd())
        return _merged(defaults, config) | {"hydra": self.hydra}

    def resolve(self, key: str, value: Any) -> Any:
        """What `value` stands for as the setting `key`."""
        return resolved(value, key, lambda: _assigned(self.written(), {key: value}))

    def _is_variable(self, key: str) -> bool:
        """Whether it is no setting, but something refers to it. Any other is taken for a typo."""
        if (section := key.partition(".")[0]) in Job.model_fields:
            return False
        text = repr([self.values, self.config, self.hydra]) + self._configs.text
        return bool(re.search(rf"\$\{{{re.escape(key if key in self.typed else section)}\b", text))

    def job(self) -> Job:
        config, values = (
            resolved(section, "", self.written) for section in (self.config, self.values)
        )
        earlier = deepcopy(self.earlier)
        values = {key: value for key, value in values.items() if not self._is_variable(key)}
        source, root = config["data"].pop("source", None), config["data"].get("root")
        if is_yaml(self.data) and root != "???" and (root or not config["data"].get("download")):
            config["data"]["root"] = located(root or ".", Path(located(self.data)).parent)
        config["data"] = _for_files_present(config["data"], values.get("data.root"))

        if earlier:
            config |= earlier
            config["data"].setdefault("split", {})["hold_out"] = not values.get("refit")
        stored = is_yaml(self.data) or "data" in earlier  # only paths in there follow its root
        for key, value in values.items():
            follows_root = stored and _DATA_PATH.fullmatch(key) and "data.root" not in values
            if isinstance(value, str) and (follows_root or key in BUILDING):
                values[key] = located(value)
        split = _assigned(config, values)["data"].get("split") or {}
        if (
            config["data"].get("time", "") is None
            and "data" not in earlier
            and set(split) <= {"fractions"}
        ):
            config["data"]["split"] = split | {"random": True}  # or the audit would look for a time
        if config["data"].get("root") == "???":
            hint = f" Get them from {source}." if source else ""
            raise InputError(f"data={self.data} needs data.root=FOLDER, where its files are.{hint}")
        return check_limits(Job.parse(config))


def primary_config(values: Mapping[str, Any], configs: Configs) -> dict[str, Any]:
    """The primary config, with the experiment and the user's own groups that `values` choose."""
    chosen = _groups(_with_names_resolved(values), configs)
    return configs.compose({group: chosen[group] for group in chosen if group not in _SECTIONS})


def _with_names_resolved(values: Mapping[str, Any]) -> dict[str, Any]:
    """The names of the configs and the runs that other settings come from are resolved first."""
    names = {key: values[key] for key in values.keys() & {*GROUPS, *BUILDING}}
    return {**values, **resolved(names, "", lambda: values)}


def _with_primary(values: Mapping[str, Any], configs: Configs) -> dict[str, Any]:
    """The `values`, over what the primary config chooses and sets."""
    config = primary_config(values, configs)
    choices, flat = config["hydra"]["runtime"]["choices"], {}
    for key in config.keys() - {"hydra", "search", "experiment", *OF_COMMANDS}:
        if not isinstance(config[key], dict):
            flat[key] = config[key]
        elif key not in _SECTIONS or not choices.get(key):
            flat |= {f"{key}.{inner}": value for inner, value in config[key].items()}
    chosen = {group: choices[group] for group in _SECTIONS if choices.get(group)}
    flat = _with_names_resolved(chosen | flat | dict(values))
    if "data" in flat:  # Read as a file, it keeps its text, and its paths start from its folder.
        flat["data"] = configs.file_of("data", str(flat["data"]))
    return flat


def _groups(values: Mapping[str, Any], configs: Configs) -> dict[str, str]:
    """The values that choose a config, in one of our groups or in one of the user's."""
    variables = (key for key in values if "." not in key and key not in Job.model_fields)
    keys = {*GROUPS, *filter(configs.names, variables)}
    return {key: str(values[key]) for key in sorted(keys & values.keys())}


def _defaults(settings: type[BaseModel]) -> dict[str, Any]:
    fields = settings.model_fields.items()
    return {key: to_jsonable_python(f.default) for key, f in fields if not f.is_required()}


def _for_files_present(data: dict[str, Any], root: Any) -> dict[str, Any]:
    """A data config with the settings under `if_present` for the first file that its root has.

    Those settings may hold an `if_present` of their own.
    """
    forms = data.pop("if_present", None) or {}
    if not (isinstance(forms, dict) and all(isinstance(form, dict) for form in forms.values())):
        raise InputError("data.if_present must map the names of files to settings.")
    folder = located(str(root or data.get("root") or "."))
    there = Objects(folder).versions() if forms and url_of(folder) else ()
    for name, form in forms.items():
        is_local = Path(folder, str(name)).exists() or glob.glob(str(name), root_dir=folder)  # noqa: PTH207
        if is_local or any(fnmatchcase(f"{found}/", f"{name}/*") for found in there):
            return _for_files_present(_merged(data, form), root)
    return data


def _preferred_groups(model: Mapping[str, Any]) -> tuple[str, ...]:
    """The sections that a model's config may set. A model may have its own setting `features`."""
    fields = (
        "features" in model and architecture(str(model.get("architecture"))).settings.model_fields
    )
    return (
        ("trainer", "graph")
        if fields and "features" in fields
        else ("trainer", "graph", "features")
    )


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Values under dotted keys, as sections."""
    return _assigned({}, values)


def drafts_of(choices: Mapping[str, list[Any]], configs: Configs) -> Iterator[tuple[Draft, str]]:
    """Each combination of values, with the words that set it apart from the others."""
    choices, count = dict(choices), 0
    variants: dict[str | None, list[str]] = {None: []}
    shared: list[str] = []
    named = [{"experiment": name} for name in choices.get("experiment", ())] or [{}]
    for experiment in filter(None, (primary_config(n, configs).get("experiment") for n in named)):
        if len(named) > 1:
            raise InputError("An experiment with variants is a sweep of its own: give only one.")
        for key in experiment.keys() - {"overrides", "variants"}:
            raise InputError(
                f"experiment: no setting '{key}'. Give overrides and variants; or, to set a job's "
                "own settings, start the file with the line: # @package _global_"
            )
        choices.pop("experiment", None)
        shared, variants = experiment.get("overrides", []), experiment.get("variants", variants)
        varied = parse_overrides([*chain(*variants.values())], True, configs)
        for key in choices.keys() & varied:
            raise InputError(f"{key} is what this experiment varies. Pick with variant=NAME.")
        for name in (picked := choices.pop("variant", None)) or ():
            if name not in variants:
                raise InputError(f"variant: no '{name}'. {suggest(name, map(str, variants))}")
        variants = {name: variants[name] for name in picked or variants}
    for variant, changes in variants.items():
        merged = parse_overrides([*shared, *changes], True, configs) | choices
        swept = [k for k, v in merged.items() if len(v) > 1 and k not in ("model", "seed")]
        if (count := count + math.prod(map(len, merged.values()))) > MAX_JOBS:
            raise InputError(f"A sweep is limited to {MAX_JOBS:,} jobs. Give fewer values.")
        for combination in product(*merged.values()):
            values = dict(zip(merged, combination, strict=True))
            draft = Draft(({"variant": variant} if variant else {}) | values, configs)
            yield draft, "".join(f"_{key.split('.')[-1]}-{values[key]}" for key in swept)


@one_moment()
def compose_sweep(choices: Mapping[str, list[Any]], configs: Configs = BUILT_IN) -> dict[str, Job]:
    """A job for each combination of values, by the name of its folder."""
    _refuse_refit(choices)
    jobs: dict[str, Job] = {}
    for number, (draft, words) in enumerate(drafts_of(choices, configs)):
        job, subdir = draft.job(), draft.hydra["sweep"]["subdir"]
        name = f"{_file_name((job.variant or job.model.name) + words)}_seed-{job.seed}"
        if jobs.get(name, job) != job:
            name += f"_{len(jobs)}"
        if subdir != "${hydra.job.id}":
            draft.hydra["job"] |= {"id": name, "num": number}
            path = Path(str(draft.resolve("hydra.sweep.subdir", subdir)))
            name, hidden = path.as_posix(), any(part[0] in "./" for part in path.parts or ".")
            if hidden or jobs.get(name, job) != job:
                raise InputError(
                    f"hydra.sweep.subdir gives '{name}', but each job needs a folder of its own "
                    "in the sweep. Use ${hydra.job.id}, ${hydra.job.num} or the swept settings."
                )
        jobs[name] = job
    return jobs


def _refuse_refit(choices: Mapping[str, list[Any]]) -> None:
    if any(choices.get("refit", ())):
        raise InputError("refit= gives no figures to compare. Run it as one job of train.")


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", text).strip("-.")[:150]


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _assigned(config: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Changes and returns `config`."""
    for key, value in sorted(values.items()):  # a section before the keys inside it
        *sections, last = key.split(".")
        place = config
        for section in sections:
            inner = place.get(section)
            if not isinstance(inner, dict):  # a table given as a bare path gains further settings
                inner = {"path": inner} if isinstance(inner, str) else {}
            place[section] = place = dict(inner)
        if isinstance(place.get(last), dict) and isinstance(value, str) and "path" in place[last]:
            value = {"path": value}
        place[last] = _merged(place.get(last), value) if value != {} else value
    return config
