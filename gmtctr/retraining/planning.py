"""The job that trains a run again: its files, its split, and what it starts from."""

import logging
from typing import Any

import numpy as np

from gmtctr.data.dataset import Dataset
from gmtctr.data.schema import DataSettings, SplitSettings
from gmtctr.errors import InputError
from gmtctr.experiments.prepare import prepare, source_files, with_root
from gmtctr.experiments.settings import Job
from gmtctr.io.names import plain_name
from gmtctr.live.changes import event_columns

log = logging.getLogger(__name__)

# Validation and the test each get a quarter of the rows that the old run has not used, and so the
# new run trains on at least half of them. Neither gets more than a tenth of the whole log.
_OF_UNUSED, _OF_ALL = 0.25, 0.1
_PLANNED = ("init_from", "data.split.", "data.baseline_score", "data.categorical")


def check_sources(data: DataSettings) -> None:
    data = with_root(data)
    try:
        source_files(data)
    except InputError as error:
        raise InputError(
            f"{error} Retraining reads the run's source files again. If they have moved, add "
            "data.root=FOLDER. If the run was trained on a DataFrame, add data.path=FILE."
        ) from None


def chosen_settings(job: Job) -> dict[str, Any]:
    """By dotted key, without those that a retraining sets by itself."""
    return {key: own for key, own in job.identity("").items() if not key.startswith(_PLANNED)}


def warn_of_new_columns(data: DataSettings, earlier: DataSettings) -> None:
    """Added events are taken in the columns that the `earlier` run reads."""
    read = {plain_name(name) for names in event_columns(earlier) for name in names}
    for name in dict.fromkeys(name for names in event_columns(data) for name in names):
        if plain_name(name) not in read:
            log.warning(f"Warning: the old run does not read '{name}', so added events lack it.")


def with_added(job: Job, added: str, earlier: Dataset) -> Job:
    """Files that the run held out join the others, as the log is now split by time."""
    data = job.data
    split = SplitSettings(valid=data.split.valid, test=data.split.test)
    # Added events do not have the scores of another model.
    changes = {"added": added, "split": split, "baseline_score": None}
    if job.init_from:
        changes["categorical"] = _categorical(data, earlier)
    return job.model_copy(update={"data": data.model_copy(update=changes)})


def times_of(data: DataSettings) -> np.ndarray:
    """Those of all the log's impressions."""
    whole = data.model_copy(update={"split": data.split.model_copy(update={"hold_out": False})})
    rows = Dataset.load(prepare(whole)).log
    return rows.time[rows.is_edge]


def holding_out_newest(job: Job, unused_share: float) -> Job:
    share = round(min(_OF_UNUSED * unused_share, _OF_ALL), 12)
    split = job.data.split.model_copy(update={"fractions": (1 - 2 * share, share, share)})
    return job.model_copy(update={"data": job.data.model_copy(update={"split": split})})


def _categorical(data: DataSettings, earlier: Dataset) -> tuple[str, ...]:
    """With more values, codes would be taken for numbers, and the weights would not fit."""
    owners = [earlier.context, earlier.outcomes, *(e.encoders for e in earlier.entities.values())]
    fields = [field for owner in owners for field in owner.fields if not field.is_id]
    others = {plain_name(field.name) for field in fields if field.kind != "categorical"}
    guessed = [
        f.name
        for f in fields
        if plain_name(f.name) not in others and not data.declared_kind(f.name)
    ]
    return (*data.categorical, *{plain_name(name): name for name in guessed}.values())
