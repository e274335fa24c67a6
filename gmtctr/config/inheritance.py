"""The settings that a job takes over from the run that it builds on."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gmtctr.data.added import ADDED
from gmtctr.data.dataset import DESCRIPTION
from gmtctr.data.frames import FRAMES
from gmtctr.errors import InputError
from gmtctr.experiments.settings import MACHINE, Job
from gmtctr.live.forgetting import forgotten_in_store_of
from gmtctr.runs.folder import Run
from gmtctr.runs.upgrade import inheritable_config
from gmtctr.settings import leaves
from gmtctr.storage import cached, file_digest, read_json
from gmtctr.storage.mirror import run_at

BUILDING = ("refit", "init_from")
_NOT_DECIDED = {"root", "download", "added", "simulate"}
_LENGTH = ("trainer.max_epochs", "trainer.max_steps", "trainer.patience")


def _settings_of(run: Run) -> dict[str, Any]:
    job = Job.parse(inheritable_config(run.written_config))
    config = job.model_dump(mode="json", exclude={"trainer": MACHINE})
    if job.data.audit:  # what the audit decided holds on, since added events follow it
        decided = read_json(run.data_folder / DESCRIPTION)["settings"]
        config["data"] |= {key: decided[key] for key in decided.keys() - _NOT_DECIDED}
    if config["data"]["added"]:  # the run has its own copy
        config["data"]["added"] = str(run.data_folder.absolute() / ADDED)
    for copy in run.data_folder.glob(f"{FRAMES}/*/*"):
        config["data"] = _with_frame(config["data"], copy)
    return config


def _with_frame(setting: Any, copy: Path) -> Any:
    """Puts a run's copy of a DataFrame back into the cache, wherever the settings name it."""
    if isinstance(setting, dict):
        return {key: _with_frame(value, copy) for key, value in setting.items()}
    if not (isinstance(setting, str) and Path(setting).parts[-3:] == copy.parts[-3:]):
        return setting

    def restore(folder: Path) -> None:
        shutil.copy(copy, folder)

    return str(cached(FRAMES, file_digest(copy)[:20], restore) / copy.name)


def for_retraining(run: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    """A model config replaces the run's."""
    for key in dict(leaves(values)):
        if key in ("data", "data.added", "resume", *BUILDING) or key.startswith("data.split."):
            raise InputError(f"retrain sets {key} by itself: leave it out.")
    ignored = {*BUILDING, *values.keys() & {"model"}}
    return {key: value for key, value in _settings_of(Run.skim(run)).items() if key not in ignored}


def inherited(values: Mapping[str, Any]) -> dict[str, Any]:
    """Nothing, for a job that builds on no run. A data or model config replaces the run's."""
    if not (name := values.get("refit") or values.get("init_from")):
        return {}
    run, given = Run.skim(run_at(str(name))), dict(leaves(values))
    config = _settings_of(run)
    forgotten = {*config["data"]["forgotten"], *forgotten_in_store_of(run.folder)}
    config["data"]["forgotten"] = sorted(forgotten)
    split = config["data"]["split"]
    if values.get("refit"):
        for key in given.keys() & _LENGTH:
            raise InputError(f"refit= trains for as long as was best for {name}: leave {key} out.")
    elif any(key.startswith("data.split.") for key in given):
        is_named = given.keys() & {"data.split.column", "data.split.valid"}
        config["data"]["split"] = {"random": split["random"] and not is_named}
    elif "data.path" in given and "data" not in values and (split["dates"] or split["valid"]):
        method = "dates" if split["dates"] else "files"
        raise InputError(
            f"{name} was split by {method}, which do not suit a new data.path. "
            "Give data.split.dates, fractions, or valid and test."
        )
    ignored = {"refit", "variant", *values.keys() & {"data", "model"}}
    return {key: value for key, value in config.items() if key not in ignored}
