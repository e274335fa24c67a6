"""The settings of one job, and which of them decide its result."""

from collections.abc import Collection, Iterator, Mapping
from itertools import compress, product
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from gmtctr.data.schema import DataSettings
from gmtctr.models.base import NetworkSettings
from gmtctr.runs.setup import Setup
from gmtctr.training.settings import TrainerSettings

# Trainer settings that are no part of a result.
MACHINE = {"threads", "loaders", "device", "tensorboard", "checkpoint_seconds"}
# What the configs of the graph models gave in the first release, and what they give now.
_CHANGED_DEFAULTS = (
    ("model.layers", 2, 1),
    ("trainer.batch_size", 256, 512),
    ("trainer.learning_rate", 2e-3, 5e-3),
    ("trainer.rate_decay", 1.0, 0.5),
    ("trainer.patience", 2, 3),
    ("trainer.patience", 4, 3),  # this and the next are gmt_paper's
    ("trainer.validations_per_epoch", 4, 2),
)


class Job(Setup):
    data: DataSettings
    trainer: TrainerSettings = TrainerSettings()
    variant: str | None = None  # what reports call this job, in place of its model's name
    init_from: str | None = None  # a run whose weights to start from
    refit: str | None = None  # a run that says how long to train, with no rows held out

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.data.split.hold_out == bool(self.refit):
            raise ValueError("data.split.hold_out is not for setting: refit=RUN turns it off.")
        if self.init_from and not isinstance(self.model, NetworkSettings):
            raise ValueError(f"init_from is for neural models, and {self.model.name} is not one.")
        if self.negative_rate < 1 and self.data.further_targets:
            raise ValueError(
                "leaving out negatives of the label would bias the other data.targets. "
                "Leave negative_rate at 1."
            )
        if self.trainer.negative_rate < 1 and self.reads().page:
            raise ValueError("this model reads whole pages, so trainer.negative_rate must stay 1.")
        return self

    @property
    def processes(self) -> int:
        return self.trainer.processes if isinstance(self.model, NetworkSettings) else 1

    @property
    def negative_rate(self) -> float:
        """The share of all negatives that the model is trained on."""
        return self.data.negative_rate * self.trainer.negative_rate

    def stored(self, begun_earlier: bool = False) -> dict[str, Any]:
        """As a run keeps it, with a root that finds the files from any working folder.

        If an earlier release began the job, the newer settings are left out, as in that release's
        own runs. So `begun_as` knows the finished run for the same job.
        """
        dump = self.stable_dump if begun_earlier else self.model_dump
        config, data = dump(mode="json"), self.data
        if not data.simulate and (data.root or not data.download):
            config["data"]["root"] = str(Path(data.root or ".").expanduser().absolute())
        return config

    def begun_as(self, stored: Mapping[str, Any]) -> Self:
        """The job as an earlier release began it, which `stored` these settings by dotted key.

        Settings that were added since take their defaults in the code, not those of the YAML files.
        A default that has changed since takes its stored value again.
        """
        job = self.only_added(stored).model_copy(update={"data": self.data})
        if job == self or not self.reads().neighbourhood:
            return job
        for key, first, today in _CHANGED_DEFAULTS:
            group, name = key.split(".")
            section = getattr(job, group)
            if stored.get(key) == first and getattr(section, name, None) == today:
                job = job.model_copy(update={group: section.model_copy(update={name: first})})
        return job

    def possibly_begun_as(self, keys: Collection[str]) -> Iterator[Self]:
        """Each job that `begun_as` can give, for when only the settings' keys were stored."""
        for chosen in product((False, True), repeat=len(_CHANGED_DEFAULTS)):
            values = {key: first for key, first, _ in compress(_CHANGED_DEFAULTS, chosen)}
            yield self.begun_as(dict.fromkeys(keys) | values)

    def identity(self, data_key: str) -> dict[str, Any]:
        """By dotted key. Two jobs with the same identity do the same work."""
        left_out: dict[str, Any] = {"trainer": MACHINE, "data": {"root", "added"}}
        return dict(leaves(self.stable_dump(mode="json", exclude=left_out))) | {"data": data_key}


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
