"""The settings that a job takes over from the run that it builds on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from gmtctr.data.added import ADDED
from gmtctr.data.codecs.brackets import OPENING
from gmtctr.data.fields import Field
from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError
from gmtctr.experiments.settings import MACHINE, Job
from gmtctr.io.cells import PLAIN_NUMBER, matches
from gmtctr.io.names import plain_name
from gmtctr.runs.folder import Run
from gmtctr.settings import leaves

BUILDING = ("refit", "init_from")
_LENGTH = ("trainer.max_epochs", "trainer.max_steps", "trainer.patience")


def _settings_of(run: Run) -> dict[str, Any]:
    config = Job.parse(run.config).model_dump(mode="json", exclude={"trainer": MACHINE})
    if config["data"]["added"]:  # the run has its own copy
        config["data"]["added"] = str(run.data_folder.absolute() / ADDED)
    return config


def for_retraining(run: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    """A model config replaces the run's."""
    for key in dict(leaves(values)):
        if key in ("data", "data.added", "resume", *BUILDING) or key.startswith("data.split."):
            raise InputError(f"retrain sets {key} by itself: leave it out.")
    own = {*BUILDING, *values.keys() & {"model"}}
    return {key: value for key, value in _settings_of(Run.skim(run)).items() if key not in own}


def inherited(values: Mapping[str, Any]) -> dict[str, Any]:
    """Nothing, for a job that builds on no run. A data or model config replaces the run's."""
    if not (name := values.get("refit") or values.get("init_from")):
        return {}
    run, given = Run.skim(Path(str(name)).expanduser()), dict(leaves(values))
    config = _settings_of(run)
    split = config["data"]["split"]
    if values.get("refit"):
        for key in given.keys() & _LENGTH:
            raise InputError(f"refit= trains for as long as was best for {name}: leave {key} out.")
    elif any(key.startswith("data.split.") for key in given):
        config["data"]["split"] = {"random": split["random"]}
    elif "data.path" in given and "data" not in values and (split["dates"] or split["valid"]):
        method = "dates" if split["dates"] else "files"
        raise InputError(
            f"{name} was split by {method}, which do not suit a new data.path. "
            "Give data.split.dates, fractions, or valid and test."
        )
    own = {"refit", "variant", *values.keys() & {"data", "model"}}
    return {key: value for key, value in config.items() if key not in own}


def with_kinds_of(run: Run, job: Job) -> Job:
    """The job, with a kind for each column that would now be guessed otherwise than in `run`.

    In format 1, a list of fractions was a list of categories, and text in brackets was one
    category. A kind that the job declares stays.
    """
    if run.format_version > 1:
        return job
    earlier, data = run.dataset(), job.data
    owners = [earlier.context, earlier.outcomes, *(e.encoders for e in earlier.entities.values())]
    fitted = [pair for own in owners for pair in zip(own.fields, own.fitted, strict=True)]
    fitted = [(field, table) for field, table in fitted if not field.is_id]
    lists, categorical = dict(data.lists), data.categorical
    for field, table in fitted:
        name = plain_name(field.name)
        # A setting holds for every column of its name.
        kinds = {other.kind for other, _ in fitted if plain_name(other.name) == name}
        named = data.declared_kind(name) or name in map(plain_name, (*lists, *categorical))
        if named or len(kinds) > 1 or not (_reads(data, field) and _may_change(field, table)):
            continue
        if field.kind == "list":
            lists[field.name] = data.list_separator(field.name)
        else:
            categorical += (field.name,)
    data = data.model_copy(update={"lists": lists, "categorical": categorical})
    return job.model_copy(update={"data": data})


def _reads(data: DataSettings, field: Field) -> bool:
    """Whether the settings still have the field's column. A table may leave its columns unsaid."""
    columns = {"context": data.context, "outcome": data.outcomes}
    columns |= {
        name: (field.name,) if table.features is None else table.features
        for name, table in data.tables.items()
    }
    return plain_name(field.name) in map(plain_name, columns.get(field.owner, ()))


def _may_change(field: Field, fitted: pa.Table) -> bool:
    """Whether a vocabulary is like that of vectors. It is empty if no value recurred."""
    if field.buckets or field.kind == "numeric":
        return False
    values = fitted["value"].combine_chunks()
    if not len(values):
        return True
    if field.kind == "list":
        return bool((matches(values, PLAIN_NUMBER) & matches(values, "[.eE]")).any())
    return bool(matches(values, rf"{OPENING}|^tensor\(").any())
