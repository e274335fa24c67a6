"""Finds and composes configs with Hydra: ours, those in the user's folders, and single files."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

from hydra import initialize_config_module
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from gmtctr.config.interpolation import marked
from gmtctr.config.yaml_files import is_yaml, read_settings
from gmtctr.errors import InputError, suggest
from gmtctr.storage import fingerprint
from gmtctr.storage.mirror import fetched

PRIMARY = "gmtctr"
FILE_SEARCH = "file_search"  # merged by us, since Hydra cannot replace a range by a list
_FILE = "_file_"  # starts the name under which Hydra knows a single file
# A fault in a file's `defaults` is a ValueError.
_FAULTS = HydraException, OmegaConfBaseException, YAMLError, ValueError, RecursionError


class _Folders(SearchPathPlugin):
    """Adds to the search path while we start Hydra, and leaves other apps alone."""

    own: Sequence[Path] | None = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.own is not None:
            search_path.append("gmtctr", "pkg://gmtctr.graphs")
            for folder in self.own:
                search_path.prepend("command-line", f"file://{folder}", SearchPathQuery("main"))


Plugins.instance().register(_Folders)


class Configs:
    """The user's `folders` come before ours. `overrides` are of Hydra's own settings."""

    def __init__(
        self, folders: Sequence[Path] = (), primary: str = PRIMARY, overrides: Sequence[str] = ()
    ) -> None:
        self.folders, self.primary = folders, primary
        self.overrides = ["hydra/output=gmtctr", *overrides]
        self._composed: dict[tuple[str, ...], Any] = {}  # Hydra is slow, and jobs are alike.
        self._names: dict[str, list[str]] = {}

    @cached_property
    def app(self) -> Any:
        """Hydra on this search path. The caller may be a Hydra app itself."""
        theirs, _Folders.own = GlobalHydra.instance().hydra, self.folders
        GlobalHydra.instance().clear()
        try:
            initialize_config_module("gmtctr.conf", PRIMARY, version_base="1.3")
            return GlobalHydra.instance().hydra
        finally:
            GlobalHydra.instance().hydra, _Folders.own = theirs, None

    @cached_property
    def text(self) -> str:
        """The text of all configs in the user's folders, whether they are chosen or not."""
        files = (f for top in self.folders for f in (*top.glob("*.yaml"), *top.glob("*/*.yaml")))
        return "".join(file.read_text("utf-8", "replace") for file in files)

    def names(self, group: str) -> list[str]:
        if group not in self._names:
            if self.primary != PRIMARY or self.overrides[1:]:
                self.compose({})  # which names what is wrong with either
            find = self.app.config_loader.get_group_options
            found = find(group, config_name=self.primary, overrides=self.overrides)
            self._names[group] = [name for name in found if not name.startswith(_FILE)]
        return self._names[group]

    def compose(self, chosen: Mapping[str, str]) -> dict[str, Any]:
        """The config, with its section `hydra`. `chosen` has a name or a path for some groups."""
        choices = self.choices(chosen)
        if (key := tuple(choices)) not in self._composed:
            try:
                config = self._load([*self.overrides, *choices])
            except _FAULTS as error:
                message = self._cause(error)
                for choice, name in zip(choices, chosen.values(), strict=True):
                    message = message.replace(choice.lstrip("+").replace("=", "/"), name)
                raise InputError(message) from None
            self._composed[key] = marked(OmegaConf.to_container(config, enum_to_str=True))
        return deepcopy(self._composed[key])

    def choices(self, chosen: Mapping[str, str]) -> list[str]:
        """As Hydra's overrides, with a + for each group that the primary config does not list."""
        listed = self.compose({})["hydra"]["runtime"]["choices"] if chosen else ()
        return [f"{'+' * (g not in listed)}{g}={self._known(g, n)}" for g, n in chosen.items()]

    def file_of(self, group: str, name: str) -> str:
        """The path of a config that lies in a user's folder, or else its name."""
        sources = self.compose({})["hydra"]["runtime"]["config_sources"]
        folders = [source["path"] for source in sources if source["schema"] == "file"]
        files = (Path(folder, group, f"{name}.yaml") for folder in folders)
        return next((str(file) for file in files if file.is_file()), name)

    def _load(self, overrides: list[str]) -> Any:
        return self.app.config_loader.load_configuration(self.primary, overrides, RunMode.RUN)

    def _known(self, group: str, name: str) -> str:
        """The name under which Hydra finds a config; a single file is registered first."""
        if not is_yaml(name):
            place, _, last = f"{group}/{name}".rpartition("/")
            if last not in self.names(place):
                near, own = suggest(name, self.names(group)), "For your own, give its YAML file."
                raise InputError(f"{group}: no config '{name}'. {near} {own}")
            return name
        try:
            content = read_settings(path := fetched(name), name)
            if group == "model" and "search" in content:
                content[FILE_SEARCH] = content.pop("search") or {}
                if not isinstance(content[FILE_SEARCH], dict):
                    raise InputError(f"In {name}, search must hold lines of key: values.")
            package = re.match(rb"(?:\s*#.*\n)*?\s*#\s*@package\s+([\w.]+)", path.read_bytes())
            alias = _FILE + fingerprint(name, repr(content), repr(package))
            # Hydra copies its whole store for each config, so earlier files would slow it down.
            stored = ConfigStore.instance().repo.get(group, {})
            for earlier in [key for key in stored if key.startswith(_FILE)]:
                del stored[earlier]
            ConfigStore.instance().store(alias, content, group, package and package[1].decode())
        except FileNotFoundError:
            raise InputError(f"{group}: there is no file {name}.") from None
        except (OmegaConfBaseException, RecursionError) as error:  # OmegaConf parses each ${...}
            raise InputError(f"{name} cannot be read: {' '.join(str(error).split())}") from None
        return alias

    def _cause(self, error: BaseException) -> str:
        if isinstance(error, RecursionError):
            return "A config names itself in its defaults. Give yours another name than ours."
        if isinstance(error, YAMLError):
            return f"A config cannot be read: {' '.join(str(error).split())}"
        if isinstance(error, MissingConfigException) and error.options:
            name = str(error.missing_cfg_file).rpartition("/")[2]
            return f"{str(error).splitlines()[0]}. {suggest(name, error.options)}"
        if found := re.match(r"Could not override '(hydra[\w.]*)\.(\w+)'", str(error)):
            groups = [text for text in self.overrides if not text.lstrip("+").startswith("hydra.")]
            known = list(OmegaConf.select(self._load(groups), found[1]) or ())
            if known == ["_target_"]:
                return f"{found[1]}.{found[2]} needs a launcher, such as hydra/launcher=joblib."
            return f"{found[1]} has no setting '{found[2]}'. {suggest(found[2], known)}"
        causes = (str(each).split("\n\n")[0] for each in (error, error.__cause__) if each)
        return ": ".join(filter(None, (" ".join(cause.splitlines()[:2]) for cause in causes)))


BUILT_IN = Configs()
