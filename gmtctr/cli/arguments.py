"""Arguments whose values are plain text."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gmtctr.errors import InputError, suggest


def take(arguments: Sequence[str], *keys: str) -> tuple[dict[str, str], list[str]]:
    """The values of `keys`, and the other arguments."""
    values, others = {}, []
    for argument in arguments:
        key, _, value = argument.partition("=")
        if key not in keys:
            others.append(argument)
        elif not value:
            raise InputError(f"{key} needs a value: {key}=...")
        else:
            quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
            values[key] = value[1:-1] if quoted else value
    return values, others


def listed(text: str) -> list[str]:
    """The values of `a,b` or `[a,b]`. One that has a comma goes in double quotes."""
    inner = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    return next(csv.reader(inner.splitlines(), skipinitialspace=True), [])


def inside(folder: str, name: str) -> str:
    """The path or the URL of a file in a folder."""
    return f"{folder.rstrip('/')}/{name}" if "://" in folder else str(Path(folder, name))


def parsed(key: str, text: str, kind: Any) -> Any:
    """A number, a flag or a mapping. Within a mapping, a value such as 007 or no stays as typed."""
    import yaml
    from pydantic import TypeAdapter, ValidationError

    try:
        spaced = re.sub(r"""("[^"]*"|'[^']*')|:(?=[\[\w.-])""", lambda m: m[1] or ": ", text)
        return TypeAdapter(kind).validate_python(yaml.load(spaced, yaml.BaseLoader))
    except (yaml.YAMLError, ValidationError, RecursionError):
        form = {int: "a whole number", bool: "true or false"}.get(kind, "like {NAME: VALUE}")
        raise InputError(f"{key} must be {form}, and not '{text[:80]}'.") from None


def exactly(
    arguments: Sequence[str], required: Sequence[str], optional: Sequence[str]
) -> dict[str, str]:
    values, others = take(arguments, *required, *optional)
    for argument in others:
        key = argument.partition("=")[0]
        raise InputError(f"There is no setting '{key}'. {suggest(key, [*required, *optional])}")
    for key in required:
        if key not in values:
            raise InputError(f"{key} is required: add {key}=...")
    return values
