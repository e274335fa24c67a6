"""Models by name. Runs store these names, never an import path.

So a model's file can move, and opening a run imports nothing but models that are built in or that
an installed package offers under the entry-point group `gmtctr.models`.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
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
        if not model.__module__.startswith(f"{__package__}."):
            _import_built_in()  # so that their names are taken first
        taken = _ARCHITECTURES.get(name)
        if taken and taken.build.__module__ != model.__module__:  # a notebook may run a cell again
            raise InputError(
                f"{model.__module__} and {taken.build.__module__} both register the architecture "
                f"'{name}'. Rename yours."
            )
        _ARCHITECTURES[name] = Architecture(model, settings)
        return model

    return decorate


@cache
def _import_built_in() -> None:
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        import_module(module.name)


def architecture(name: str) -> Architecture:
    _import_built_in()
    if name not in _ARCHITECTURES:
        offered = entry_points(group="gmtctr.models")
        if name not in offered.names:
            raise InputError(
                f"model.architecture: no '{name}'. If it is your own, install its package. "
                + suggest(name, [*_ARCHITECTURES, *sorted(offered.names)])
            )
        module = offered[name].module
        try:
            import_module(module)
        except ImportError as error:
            raise InputError(f"model.architecture: '{name}' cannot be imported: {error}.") from None
        if name not in _ARCHITECTURES:
            raise InputError(f"model.architecture: {module} does not register '{name}'.")
    return _ARCHITECTURES[name]
