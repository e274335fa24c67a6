"""The architectures that a model's YAML file can name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from gmtctr.models.base import ModelSettings
from gmtctr.registry import Registry

Class = TypeVar("Class", bound=type)


@dataclass(frozen=True)
class Architecture:
    build: type
    settings: type[ModelSettings]


_ARCHITECTURES: Registry[Architecture] = Registry(
    "architecture", "model.architecture", package="gmtctr.models", group="gmtctr.models"
)
architecture = _ARCHITECTURES.find


def register(name: str, settings: type[ModelSettings]) -> Callable[[Class], Class]:
    """Make a class available as `architecture: <name>` in a model's YAML file."""

    def decorate(model: Class) -> Class:
        _ARCHITECTURES.add(name, Architecture(model, settings), model.__module__)
        return model

    return decorate
