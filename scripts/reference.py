"""Writes docs/reference.md from the code: python -m scripts.reference

A command's text is its help, a function's its docstring, and a setting's the comment beside it.
"""

import inspect
import json
import re
from collections.abc import Iterator
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

import gmtctr
from gmtctr.cli import COMMANDS
from gmtctr.config.compose import compose_job, config_names
from gmtctr.data.schema import DRAWN, NegativeSettings
from gmtctr.experiments.settings import Job
from gmtctr.io.settings import FileSettings
from gmtctr.models.base import NetworkSettings
from tests.test_surface import app_routes, inner_settings, signature

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
OPENING = """# Reference

[Commands](#commands) · [Python](#python) · [HTTP](#http) · [Settings](#settings) · [Models' settings](#models-settings)

`python -m scripts.reference` writes this page from the code.
"""  # noqa: E501


def comment_of(kind: type, name: str) -> str:
    """The comment beside a field of a class, or else the one above it."""
    owner = next(base for base in kind.__mro__ if name in inspect.get_annotations(base))
    pattern = rf"^(?:    # (.*)\n)?    {name}: .*?(?:  # (.*))?$"
    above, beside = re.search(pattern, inspect.getsource(owner), re.MULTILINE).groups()
    return (beside or above or "").rstrip(".").replace("|", r"\|")


def commands() -> Iterator[str]:
    yield "## Commands"
    for name in COMMANDS:
        title, _, rest = import_module(f"gmtctr.cli.{name}").__doc__.partition("\n\n")
        yield from (f"### gmtctr {name}", title, f"```text\n{rest.rstrip()}\n```")


def described(name: str, value: Any) -> str:
    text = " ".join((inspect.getdoc(value) or "").split())
    call = re.sub(r"\(self(, )?", "(", signature(value)) if inspect.isfunction(value) else ""
    return f"- `{name}{call}`: {text}"


def python() -> Iterator[str]:
    yield "## Python"
    yield (
        'Import these from `gmtctr`. `*overrides` are settings as on the command line, such as `"seed=1"`. '  # noqa: E501
        '`**settings` are the same as keywords, such as `trainer={"max_epochs": 3}`, and win over them.'  # noqa: E501
    )
    values = {name: getattr(gmtctr, name) for name in sorted(gmtctr.__all__)}
    yield "\n".join(described(name, own) for name, own in values.items() if inspect.isfunction(own))
    for name, kind in values.items():
        if not inspect.isclass(kind):
            continue
        about = " ".join(kind.__doc__.split()) * (not kind.__doc__.startswith(f"{name}("))
        lines = [described(name, kind.__init__).partition(": ")[0]] * (name == "Predictor")
        for key in inspect.get_annotations(kind) if is_dataclass(kind) else ():
            if key[0] != "_":
                lines.append(": ".join(filter(None, [f"- `{key}`", comment_of(kind, key)])))
        members = {key: own for key, own in vars(kind).items() if key[0] != "_"}
        for key, member in members.items():
            if inspect.isfunction(member) or isinstance(member, property):
                lines.append(described(key, member).removesuffix(": "))
        yield from filter(None, (f"### `{name}`", about, "\n".join(lines)))


def routes() -> Iterator[str]:
    schema, lines = app_routes(), ["| Route | Takes | What it does |", "|---|---|---|"]
    for path, methods in schema["paths"].items():
        for method, route in methods.items():
            body = route.get("requestBody", {}).get("content", {}).get("application/json", {})
            model = body.get("schema", {}).get("$ref", "").rpartition("/")[2]
            keys = schema["components"]["schemas"].get(model, {}).get("properties", ())
            takes, text = ", ".join(f"`{key}`" for key in keys), route.get("description", "")
            lines.append(f"| `{method.upper()} {path}` | {takes} | {' '.join(text.split())} |")
    yield from ("## HTTP", "A running server describes each key at `/docs`.", "\n".join(lines))


def spelt(value: Any) -> str:
    return json.dumps(to_jsonable_python(value), ensure_ascii=False).replace('"', "")


def meaning_of(kind: type[BaseModel], name: str) -> str:
    annotation = kind.model_fields[name].annotation
    choices = get_args(annotation) if get_origin(annotation) is Literal else ()
    listed = " or ".join(f"`{choice}`" for choice in choices)
    return "; ".join(filter(None, [listed, comment_of(kind, name)]))


def setting_lines(kind: type[BaseModel], prefix: str, tables: bool = True) -> Iterator[str]:
    for name, field in kind.model_fields.items():
        default = field.get_default(call_default_factory=True)
        default = DRAWN[name] if kind is NegativeSettings else default
        inner, is_section = inner_settings(field.annotation), isinstance(default, BaseModel)
        if tables or name not in FileSettings.model_fields:
            if not is_section:
                shown = "required" if field.is_required() else f"`{spelt(default)}`"
                yield f"| `{prefix}{name}` | {shown} | {meaning_of(kind, name)} |"
            # The tables of users and of further entities have the keys of the table of items.
            if inner and name not in ("users", "entities"):
                within = f"{prefix}{name}.{'NAME.' * isinstance(default, dict)}"
                yield from setting_lines(inner, within, not issubclass(inner, FileSettings))


def settings() -> Iterator[str]:
    yield "## Settings"
    yield (
        "A model's config may change these defaults: `gmtctr train --cfg job` prints a job's own. "
        "Every table takes the first five keys of `data`."
    )
    sections = {name: inner_settings(own.annotation) for name, own in Job.model_fields.items()}
    top = [
        line for line in setting_lines(Job, "") if not re.match(r"\| `(\w+\.|data`|model`)", line)
    ]
    head = ["| Key | Default | Meaning |", "|---|---|---|"]
    yield "\n".join([*head, *top])
    for name in ("data", "graph", "features", "head", "trainer"):
        yield from (f"### {name}", "\n".join([*head, *setting_lines(sections[name], "")]))


def models() -> Iterator[str]:
    yield from ("## Models' settings", "Give them under `model.`. Every neural model has these:")
    shared = list(setting_lines(NetworkSettings, ""))
    yield "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *shared[2:]])
    lines, explained = [], set()
    for name in config_names("model"):
        own, parts = compose_job({"model": name}).model, []
        text = (Path(__file__).parents[1] / "conf" / "model" / f"{name}.yaml").read_text("utf-8")
        config = yaml.safe_load(text)
        is_variant = "defaults" in config
        for key in type(own).model_fields:
            if key not in NetworkSettings.model_fields and (key in config or not is_variant):
                meaning = meaning_of(type(own), key)
                note = f" ({meaning})" * bool(meaning and (key, meaning) not in explained)
                parts.append(f"`{key}={spelt(getattr(own, key))}`{note}")
                explained.add((key, meaning))
        base = [f"as `{config['defaults'][0]}`"] if is_variant else []
        lines.append(f"- **{name}**: {', '.join(base + parts) or 'no others'}")
    yield "\n".join(lines)


def page() -> str:
    parts = (part for section in (commands, python, routes, settings, models) for part in section())
    return "\n\n".join([OPENING.rstrip(), *parts]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
