"""Models by name. Runs store these names, so a model's file can move."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TypeVar

from gmtctr.errors import InputError, suggest
from gmtctr.models.base import ModelSettings

Class = TypeVar("Class", bound=type)


@dataclass(frozen=True)
class Architecture:
    build: type
    settings: type[ModelSettings]


_ARCHITECTURES: dict[str, Architecture] = {}


def register(name: str, settings: type[ModelSettings]) -> Callable[[Class], Class]:
    """Make a class available as `architecture: <name>` in a model's YAML file."""

    def decorate(model: Class) -> Class:
        _ARCHITECTURES[name] = Architecture(model, settings)
        return model

    return decorate


@cache
def _import_built_in() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")


def architecture(name: str) -> Architecture:
    _import_built_in()
    if name not in _ARCHITECTURES:
        raise InputError(f"model.architecture: no '{name}'. {suggest(name, _ARCHITECTURES)}")
    return _ARCHITECTURES[name]
