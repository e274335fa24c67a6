"""Everything that a release promises, pinned in surface.txt.

After a deliberate addition: python -m tests.test_surface > tests/surface.txt

The file has one promise a line. It ends with the models' settings, where each default stands once,
under a heading such as `[dcfm dcn]` that lists the architectures which have it.
"""

import inspect
import json
import re
import tomllib
from collections import defaultdict
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import get_args, get_type_hints
from unittest.mock import patch

import pytest
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

import gmtctr
from gmtctr import extending
from gmtctr.cli import COMMANDS
from gmtctr.config.compose import config_names
from gmtctr.config.overrides import GROUPS
from gmtctr.data.row_columns import columns_of
from gmtctr.data.schema import DataSettings
from gmtctr.experiments.job import Job
from gmtctr.models import registry
from gmtctr.models.base import ModelSettings
from gmtctr.serving.app import build_app
from gmtctr.serving.settings import ServerSettings

HERE = Path(__file__).parent
UNDOCUMENTED = {"adopt", "pretraining"}  # methods that only our own models use
GIVEN_TO_EXTENSIONS = extending.Neighbourhoods, extending.Past, extending.Sequences


def signature(function):
    """Without annotations, whose spelling varies with the versions of libraries."""
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return re.sub(r"<factory>|\w+Settings\(.*?\)", "...", str(inspect.Signature(bare)))


def members_of(kind, is_result):
    """Users read a result but never construct one, so its attributes are pinned in its place."""
    if is_result:
        own = [field.name for field in fields(kind)] if is_dataclass(kind) else kind._fields
        yield from (name for name in own if name[0] != "_")
    for key, member in sorted(vars(kind).items()):
        if key[0] == "_" and (key != "__init__" or is_result):
            continue
        if inspect.isfunction(member):
            yield key + signature(member)
        elif isinstance(member, property):
            yield key


def names():
    for module in (gmtctr, extending):
        for name in sorted(module.__all__):
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isfunction(value):
                yield full + signature(value)
                continue
            yield full
            is_result = (module is gmtctr and is_dataclass(value)) or value in GIVEN_TO_EXTENSIONS
            for member in members_of(value, is_result):
                if member.partition("(")[0] not in UNDOCUMENTED:
                    yield f"{full}.{member}"


class Asked(Exception):
    """Stops a command where it names its arguments."""


def commands():
    def take(arguments, *keys):
        raise Asked(*(f"[{key}=]" for key in keys), "...")

    def exactly(arguments, required, optional):
        raise Asked(*(f"{key}=" for key in required), *(f"[{key}=]" for key in optional))

    for name in sorted(COMMANDS):
        module = import_module(f"gmtctr.cli.{name}")
        for words in [[action] for action in getattr(module, "ACTIONS", ())] or [[]]:
            with patch.multiple(module, take=take, exactly=exactly, create=True):
                try:
                    module.run(words)
                except Asked as asked:
                    yield " ".join(["gmtctr", name, *words, *asked.args])


def inner_settings(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(inner_settings, get_args(annotation))), None)


def keys(settings, prefix="", section=None):
    """Each key with its default. `section` is the default that an outer class gives `settings`."""
    for name, field in settings.model_fields.items():
        default = getattr(section, name, field.get_default(call_default_factory=True))
        inner, required = inner_settings(field.annotation), field.is_required() and section is None
        if isinstance(default, BaseModel):
            yield from keys(inner, f"{prefix}{name}.", default)
            continue
        if not required:
            yield f"{prefix}{name}={json.dumps(to_jsonable_python(default))}"
        elif not inner:
            yield prefix + name
        if inner:
            yield from keys(inner, f"{prefix}{name}{'.*' * isinstance(default, dict)}.")


def settings():
    for group in sorted(GROUPS):
        yield from (f"{group}={name}" for name in config_names(group))
    yield from keys(Job)
    yield from keys(ServerSettings, "serve: ")


def model_settings():
    registry.architecture("gmt")  # which registers all that are built in
    for name, model in sorted(registry._ARCHITECTURES.items()):
        if model.build.__module__.startswith("gmtctr."):
            yield from keys(model.settings, f"{name}: model.")


def app_routes():
    columns = columns_of(DataSettings(path="", label="click"))
    switch = SimpleNamespace(current=SimpleNamespace(scorer=SimpleNamespace(columns=columns)))
    return build_app(switch, ServerSettings()).openapi()


def routes():
    description = app_routes()

    def members(body):
        name = body.get("content", {}).get("application/json", {}).get("schema", {}).get("$ref")
        schema = description["components"]["schemas"][name.split("/")[-1]] if name else {}
        required = schema.get("required", ())
        return ", ".join(k if k in required else f"[{k}]" for k in schema.get("properties", ()))

    for path, methods in sorted(description["paths"].items()):
        for method, about in methods.items():
            success, *refusals = about["responses"]
            given, answer = (
                members(about.get("requestBody", {})),
                members(about["responses"][success]),
            )
            yield " ".join([method.upper(), path, f"({given}) -> {success} ({answer})", *refusals])


def extras():
    project = tomllib.loads((HERE.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return [f"gmtctr[{name}]" for name in sorted(project["optional-dependencies"])]


def surface():
    parts = (names, commands, routes, extras, settings, model_settings)
    return [line for part in parts for line in part()]


def folded(lines):
    """The text of surface.txt, in which architectures that share a default share its line."""
    text, owners, sections = [], defaultdict(list), defaultdict(list)
    for line in lines:
        if match := re.fullmatch(r"(\w+): (model\..*)", line):
            owners[match[2]].append(match[1])
        else:
            text.append(line)
    for setting, architectures in owners.items():
        sections[tuple(architectures)].append(setting)
    for architectures in sorted(sections, key=lambda group: (-len(group), group)):
        text += [f"[{' '.join(architectures)}]", *sections[architectures]]
    return "\n".join(text)


def unfolded(text):
    lines, prefixes = [], [""]
    for line in text.splitlines():
        if line.startswith("["):
            prefixes = [f"{name}: " for name in line.strip("[]").split()]
        else:
            lines += [prefix + line for prefix in prefixes]
    return lines


def subject(line):
    """The name, command, route or setting that a line is about."""
    if line.partition("=")[0] in GROUPS:
        return line
    return re.match(r"(gmtctr events|gmtctr|GET|POST) \S+|[^(=]+", line)[0]


def differences(pinned, found):
    """A sentence for each promise that was removed, changed or added."""
    before, after = ({subject(line): line for line in lines} for lines in (pinned, found))
    for name, line in before.items():
        if name not in after:
            yield f"Removed, though programs or stored runs may use it: {line}"
        elif after[name] != line and re.match(r"(\w+: )?[\w.*]+(=|$)", line):
            yield f"A default changed, and with it what programs do: {line} is now {after[name]}"
        elif after[name] != line:
            yield f"Changed; pin it if every old call still works: {line} is now {after[name]}"
    for name, line in after.items():
        if name not in before:
            yield f"New; pin it if it is meant to be public: {line}"


def test_the_public_surface_is_the_pinned_one():
    pinned = unfolded((HERE / "surface.txt").read_text(encoding="utf-8"))
    if found := list(differences(pinned, surface())):
        pytest.fail("\n".join(found), pytrace=False)


def test_a_change_to_one_models_share_of_a_default_is_named():
    before = ["model=fm", "gmtctr.f(a)", "fm: model.dim=16", "lr: model.dim=16", "lr: model.k=1"]
    after = ["model=fm", "model=lr", "gmtctr.f(b)", "fm: model.dim=16", "lr: model.dim=8"]
    assert folded(before).count("model.dim") == 1
    assert list(differences(unfolded(folded(before)), after)) == [
        "Changed; pin it if every old call still works: gmtctr.f(a) is now gmtctr.f(b)",
        "A default changed, and with it what programs do: lr: model.dim=16 is now lr: model.dim=8",
        "Removed, though programs or stored runs may use it: lr: model.k=1",
        "New; pin it if it is meant to be public: model=lr",
    ]


def test_a_default_that_an_outer_section_overrides_is_the_one_pinned():
    class Outer(BaseModel):
        model: ModelSettings = ModelSettings(name="mine")

    assert 'model.name="mine"' in keys(Outer)


def test_the_types_that_public_functions_return_are_public():
    public = [getattr(gmtctr, name) for name in gmtctr.__all__]
    methods = [getattr(m, "fget", m) for kind in public for m in vars(kind).values()]
    functions = [f for f in public + methods if inspect.isfunction(f) and f.__name__[0] != "_"]
    returned = {get_type_hints(f, localns={"HeteroData": object})["return"] for f in functions}
    own = {kind for kind in returned if kind.__module__.startswith("gmtctr.")}
    assert gmtctr.Columns in own
    assert own <= set(public)


def test_the_manual_has_every_public_name():
    pages = (HERE.parent / "docs" / name for name in ("reference.md", "extending.md"))
    page = "".join(file.read_text(encoding="utf-8") for file in pages)
    wanted = {subject(line).split(".")[-1] for line in names() if ".extending." not in line}
    wanted = (wanted - {"__init__"}) | set(extending.__all__)
    assert [name for name in sorted(wanted) if not re.search(rf"`{name}[`(]", page)] == []


if __name__ == "__main__":
    print(folded(surface()))
