"""What a command that trains was asked for: its jobs, its folder, and Hydra's flags."""

import logging
from argparse import ArgumentError, ArgumentParser
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from gmtctr.config.compose import Draft, drafts_of, primary_config
from gmtctr.config.interpolation import marked, resolved
from gmtctr.config.launchers import LAUNCHER, launcher_of, need_plug_in
from gmtctr.config.overrides import OF_COMMANDS, parse_overrides
from gmtctr.config.search_path import BUILT_IN, PRIMARY, Configs
from gmtctr.errors import InputError
from gmtctr.experiments.sweep import Launch

_IN_USE = ("run", "sweep", "launcher", "sweeper", "callbacks", "mode", "searchpath", "job")
_FLAGS = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
_FLAGS.add_argument("--multirun", "-m", action="store_true")
_FLAGS.add_argument("--config-dir", "-cd", "--config-path", "-cp", action="append", default=[])
_FLAGS.add_argument("--config-name", "-cn", default=PRIMARY)
_FLAGS.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
_FLAGS.add_argument("--package", "-p")
_FLAGS.add_argument("--resolve", action="store_true")
_TOPICS = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
_FLAGS.add_argument("--info", "-i", nargs="?", const="all", choices=_TOPICS)


class Command:
    """`keywords` are settings from Python, which stay as they are. With no `multirun`, the
    arguments and the primary config decide whether it is a sweep.
    """

    def __init__(
        self, arguments: Sequence[str], keywords: Mapping[str, Any], multirun: bool | None
    ) -> None:
        try:
            flags, others = _FLAGS.parse_known_args(arguments)
        except ArgumentError as error:
            raise InputError(f"{error}.") from None
        if (flags.resolve or flags.package) and not flags.cfg:
            raise InputError("--resolve and --package go with --cfg job.")
        folders = [Path(folder).expanduser().absolute() for folder in flags.config_dir]
        for folder in folders:
            if not folder.is_dir():
                raise InputError(f"--config-dir: there is no folder {folder}.")
        of_hydra = [text for text in others if text.lstrip("+~").startswith(("hydra.", "hydra/"))]
        need_plug_in(of_hydra)
        is_plain = not (folders or of_hydra) and flags.config_name == PRIMARY
        self.configs = BUILT_IN if is_plain else Configs(folders, flags.config_name, of_hydra)
        if multirun is None:
            multirun = flags.multirun or self.configs.compose({})["hydra"]["mode"] == "MULTIRUN"
        if not multirun and any(text.lstrip("+").startswith(LAUNCHER) for text in of_hydra):
            raise InputError("hydra/launcher applies only to train -m, tune and backtest.")
        self.flags, self.multirun = flags, multirun
        typed = parse_overrides(
            [one for one in others if one not in of_hydra], multirun, self.configs
        )
        typed |= {key: [value] for key, value in keywords.items()}
        config = primary_config({key: values[0] for key, values in typed.items()}, self.configs)
        _refuse_unused(config["hydra"])
        if "experiment" in config and not multirun:
            raise InputError("An experiment is several jobs: add -m, or call gmtctr.sweep.")
        swept = (config["hydra"]["sweeper"]["params"] or {}).items() if multirun else ()
        self.choices = parse_overrides([f"{k}={v}" for k, v in swept], True, self.configs) | typed
        self._own = {key: self.choices.pop(key, [config.get(key)]) for key in OF_COMMANDS}
        if self._own["resume"] not in ([None], [True], [False]):
            raise InputError("resume must be true or false. Name the run to go on with as out=.")
        if len(self._own["tracking"]) > 1:
            raise InputError("tracking takes one value.")
        self.resume = bool(self._own["resume"][0])

    @cached_property
    def first(self) -> Draft:
        """The first job. Its settings are those that the command's own can refer to."""
        return next(drafts_of(self.choices, self.configs))[0]

    @property
    def tracking(self) -> str | None:
        uri = self._own["tracking"][0]
        return uri and str(self.first.resolve("tracking", uri))

    def hydra(self, key: str) -> Any:
        """One of Hydra's own settings, resolved."""
        return self.first.resolve(f"hydra.{key}", self.first.hydra[key])

    def launcher(self, out: Path) -> Launch:
        self.first.hydra["sweep"]["dir"] = str(out.absolute())  # which submitit's files go under
        return launcher_of(self.hydra("launcher"), self.configs.overrides)

    def folder(self, out: str | None, needed: bool) -> str:
        """`out`, or else Hydra's folder for the command. If it is `needed`, no default will do."""
        if out is not None:
            return str(self.first.resolve("out", marked(out))) if "${" in out else out
        mode = "sweep" if self.multirun else "run"
        theirs, ours = self.first.hydra, BUILT_IN.compose({})["hydra"]
        if needed and all(theirs[key]["dir"] == ours[key]["dir"] for key in (mode, "run")):
            cause = "resume=true needs out=RUN, the run to go on with."
            raise InputError(cause if self.resume else "out is required: add out=...")
        return str(self.first.resolve(f"hydra.{mode}.dir", theirs[mode]["dir"]))

    def show(self) -> bool:
        """Prints what --cfg or --info asks for. Returns whether either does."""
        flags, documents = self.flags, list[Any]()
        if flags.info:
            root, configs = logging.getLogger(), self.configs
            level, handlers = root.level, root.handlers[:]
            overrides = [*configs.overrides, *configs.choices(self.first.chosen)]
            configs.app.show_info(flags.info, configs.primary, overrides)
            root.setLevel(level)  # Hydra prints through a handler that it leaves behind.
            root.handlers[:] = handlers
        for draft, _ in drafts_of(self.choices, self.configs) if flags.cfg else ():
            config = draft.written()
            hydra = {"hydra": {k: v for k, v in config.pop("hydra").items() if k in _IN_USE}}
            if flags.resolve and flags.cfg != "job":
                draft.hydra["job"] |= {"id": "MODEL_seed-N", "num": len(documents)}
                hydra = resolved(hydra, "", draft.written)
            config = draft.job().model_dump(mode="json") if flags.resolve else config
            shown = {"job": config, "hydra": hydra, "all": hydra | config}[flags.cfg]
            for key in flags.package.split(".") if flags.package else ():
                if not (isinstance(shown, dict) and key in shown):
                    raise InputError(f"--package: the config has no {flags.package}.")
                shown = shown[key]
            documents.append(to_jsonable_python(shown))
        text = yaml.safe_dump_all(documents, sort_keys=False, allow_unicode=True)
        print(text.removesuffix("...\n"), end="")  # which follows a lone value
        return bool(flags.cfg or flags.info)


def _refuse_unused(hydra: Mapping[str, Any]) -> None:
    if not hydra["sweeper"]["_target_"].endswith(".BasicSweeper"):
        raise InputError("hydra/sweeper: only the basic one applies. To search, run gmtctr tune.")
    if hydra["job"]["chdir"] or hydra["job"]["env_set"]:
        raise InputError(
            "hydra.job.chdir, env_set and env_copy do not apply: a job keeps the command's working "
            "folder and environment."
        )
