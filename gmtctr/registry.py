"""Models and feature blocks by name. A run stores these names, never an import path.

So a file can move, and opening a run imports only what is built in, or what an installed package
offers as an entry point.
"""

import pkgutil
from importlib import import_module
from importlib.metadata import entry_points
from typing import Generic, TypeVar

from gmtctr.errors import InputError, suggest

Entry = TypeVar("Entry")


class Registry(dict[str, Entry], Generic[Entry]):
    """The entries that the modules of `package`, and the entry points of `group`, register."""

    def __init__(self, kind: str, setting: str, package: str, group: str = "") -> None:
        self._kind, self._setting, self._package, self._group = kind, setting, package, group
        self._modules: dict[str, str] = {}
        self._has_built_in = False

    def add(self, name: str, entry: Entry, module: str) -> None:
        if not module.startswith(f"{self._package}."):
            self._import_built_in()  # so that their names are taken first
        if name in self and self._modules[name] != module:  # a notebook may run a cell again
            raise InputError(
                f"{module} and {self._modules[name]} both register the {self._kind} '{name}'. "
                "Rename yours."
            )
        self[name], self._modules[name] = entry, module

    def find(self, name: str) -> Entry:
        self._import_built_in()
        if name not in self:
            offered = entry_points(group=self._group)
            if name not in offered.names:
                install = "If it is your own, install its package. " if self._group else ""
                known = suggest(name, [*self, *sorted(offered.names)])
                raise InputError(f"{self._setting}: no '{name}'. {install}{known}")
            module = offered[name].module
            try:
                import_module(module)
            except ImportError as cause:
                message = f"{self._setting}: '{name}' cannot be imported: {cause}."
                raise InputError(message) from None
            if name not in self:
                raise InputError(f"{self._setting}: {module} does not register '{name}'.")
        return self[name]

    def checked(self, name: str) -> str:
        """Return `name` if it can be found, as the validator of a setting does."""
        self.find(name)
        return name

    def _import_built_in(self) -> None:
        if not self._has_built_in:
            folders = import_module(self._package).__path__
            for module in pkgutil.walk_packages(folders, f"{self._package}."):
                import_module(module.name)
            self._has_built_in = True
