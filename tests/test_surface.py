"""Everything that a release promises, pinned in surface.txt.

After a deliberate addition: python -m tests.test_surface > tests/surface.txt
A new setting's default must keep the earlier behaviour, as stored runs will be read with it.
"""

import inspect
import json
import re
import tomllib
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import get_args
from unittest.mock import patch

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

import gmtctr
from gmtctr import extending
from gmtctr.cli import COMMANDS
from gmtctr.config.compose import config_names
from gmtctr.config.overrides import GROUPS
from gmtctr.data.schema import DataSettings
from gmtctr.experiments.job import Job
from gmtctr.live.changes import columns_of
from gmtctr.models import registry
from gmtctr.serving.app import build_app
from gmtctr.serving.settings import ServerSettings

HERE = Path(__file__).parent


def signature(function):
    """Without annotations, whose spelling varies with the versions of libraries."""
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return re.sub(r"<factory>|\w+Settings\(.*?\)", "...", str(inspect.Signature(bare)))


def names():
    for module in (gmtctr, extending):
        for name in sorted(module.__all__):
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isfunction(value):
                yield full + signature(value)
                continue
            yield full
            for key, member in sorted(vars(value).items()):
                if inspect.isfunction(member) and (key == "__init__" or key[0] != "_"):
                    yield f"{full}.{key}{signature(member)}"
                elif isinstance(member, property) and key[0] != "_":
                    yield f"{full}.{key}"


class Asked(Exception):
    """Stops a command where it names its arguments."""


def commands():
    def take(arguments, *keys):
        raise Asked(*(f"[{key}=]" for key in keys), "...")

    def exactly(arguments, required, optional):
        raise Asked(*(f"{key}=" for key in required), *(f"[{key}=]" for key in optional))

    for name in sorted(COMMANDS):
        module = import_module(f"gmtctr.cli.{name}")
        with patch.multiple(module, take=take, exactly=exactly, create=True):
            try:
                module.run([])
            except Asked as asked:
                yield " ".join(["gmtctr", name, *asked.args])


def inner_settings(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(inner_settings, get_args(annotation))), None)


def keys(settings, prefix=""):
    for name, field in settings.model_fields.items():
        if inner := inner_settings(field.annotation):
            yield from keys(inner, f"{prefix}{name}{'.*' * isinstance(field.default, dict)}.")
        elif field.is_required():
            yield prefix + name
        else:
            yield f"{prefix}{name}={json.dumps(to_jsonable_python(field.default))}"


def settings():
    for group in sorted(GROUPS):
        yield from (f"{group}={name}" for name in config_names(group))
    yield from keys(Job)
    yield from keys(ServerSettings, "serve: ")
    registry.architecture("gmt")  # which registers all that are built in
    for name, model in sorted(registry._ARCHITECTURES.items()):
        if model.build.__module__.startswith("gmtctr."):
            yield from keys(model.settings, f"{name}: model.")


def routes():
    columns = columns_of(DataSettings(path="", label="click"))
    service = SimpleNamespace(predictor=SimpleNamespace(columns=columns), warm=None)
    description = build_app(service, ServerSettings()).openapi()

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
    return [line for part in (names, commands, routes, extras, settings) for line in part()]


def test_the_public_surface_is_the_pinned_one():
    pinned = (HERE / "surface.txt").read_text(encoding="utf-8").splitlines()
    found = surface()
    assert [line for line in pinned if line not in found] == [], "These were promised."
    assert [line for line in found if line not in pinned] == [], "Pin these, if they are meant."


if __name__ == "__main__":
    print(*surface(), sep="\n")
