"""The job that trains a run again: its files, its split, and what it starts from."""

import numpy as np

from gmtctr.data.dataset import Dataset
from gmtctr.data.schema import DataSettings, SplitSettings
from gmtctr.experiments.prepare import prepare
from gmtctr.experiments.settings import Job
from gmtctr.io.names import plain_name

# Validation and the test each get a quarter of the rows that the old run has not used, and so the
# new run trains on at least half of them. Neither gets more than a tenth of the whole log.
_OF_UNUSED, _OF_ALL = 0.25, 0.1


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
    log = Dataset.load(prepare(whole)).log
    return log.time[log.is_edge]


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
