"""The job that trains a run again: its files, its split, and what it starts from."""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np

from gmtctr.data.building.examples import read_log
from gmtctr.data.codecs.time_checks import stray_times
from gmtctr.data.dataset import Dataset
from gmtctr.data.row_columns import event_columns
from gmtctr.data.schema import DataSettings, SplitSettings
from gmtctr.errors import InputError
from gmtctr.experiments.prepare import source_files, with_root
from gmtctr.experiments.settings import Job
from gmtctr.io.names import plain_name
from gmtctr.io.reader import open_reader

log = logging.getLogger(__name__)

# Validation and the test each get a quarter of the rows that the old run has not used, and so the
# new run trains on at least half of them. Neither gets more than a tenth of the whole log.
_OF_UNUSED, _OF_ALL = 0.25, 0.1
_PLANNED = ("init_from", "data.split.", "data.baseline_score", "data.forgotten")


def check_sources(data: DataSettings) -> None:
    data = with_root(data)
    try:
        source_files(data)
    except InputError as error:
        raise InputError(
            f"{error} Retraining reads the run's source files again. If they have moved, add "
            "data.root=FOLDER, or data.path=FILE."
        ) from None


def chosen_settings(job: Job) -> dict[str, Any]:
    """By dotted key, without those that a retraining sets by itself."""
    return {key: value for key, value in job.identity("").items() if not key.startswith(_PLANNED)}


def warn_of_new_columns(data: DataSettings, earlier: DataSettings) -> None:
    """Added events are taken in the columns that the `earlier` run reads."""
    read = {plain_name(name) for names in event_columns(earlier) for name in names}
    for name in dict.fromkeys(name for names in event_columns(data) for name in names):
        if plain_name(name) not in read:
            log.warning(f"Warning: the old run does not read '{name}', so added events lack it.")


def with_forgotten(job: Job, users: Iterable[int]) -> Job:
    forgotten = tuple(sorted({*job.data.forgotten, *users}))
    return job.model_copy(update={"data": job.data.model_copy(update={"forgotten": forgotten})})


def with_added(job: Job, added: str) -> Job:
    """Files that the run held out join the others, as the log is now split by time."""
    data = job.data
    split = SplitSettings(valid=data.split.valid, test=data.split.test)
    # Added events do not have the scores of another model.
    changes = {"added": added, "split": split, "baseline_score": None}
    return job.model_copy(update={"data": data.model_copy(update=changes)})


def times_of(data: DataSettings) -> np.ndarray:
    """The times of all the log's impressions."""
    whole = data.model_copy(update={"split": data.split.model_copy(update={"hold_out": False})})
    with open_reader(data.derive, data.encoding) as reader:
        return read_log(reader, with_root(whole)).time


def last_time(dataset: Dataset) -> int:
    """The time of the log's last row. A few that lie far after the others may be misdated."""
    time = dataset.log.time
    return int(time[~stray_times(time)[1]][-1])


def holding_out_newest(job: Job, unused_share: float) -> Job:
    share = round(min(_OF_UNUSED * unused_share, _OF_ALL), 12)
    split = job.data.split.model_copy(update={"fractions": (1 - 2 * share, share, share)})
    return job.model_copy(update={"data": job.data.model_copy(update={"split": split})})
