"""The settings of one job, and which of them decide its result."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from gmtctr.data.schema import DataSettings
from gmtctr.models.base import NetworkSettings
from gmtctr.runs.setup import Setup
from gmtctr.training.settings import TrainerSettings

# Trainer settings that are no part of a result.
MACHINE = {"threads", "loaders", "device", "tensorboard", "checkpoint_seconds"}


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

    def stored(self) -> dict[str, Any]:
        """As a run keeps it, with a root that finds the files from any working folder."""
        config, data = self.model_dump(mode="json"), self.data
        if not data.simulate and (data.root or not data.download):
            config["data"]["root"] = str(Path(data.root or ".").expanduser().absolute())
        return config

    def begun_as(self, stored: Collection[str]) -> Self:
        """The job as an earlier release began it, whose settings had only the `stored` keys.

        Settings that were added since take their defaults in the code, not those of the YAML files.
        """
        return self.only_added(stored).model_copy(update={"data": self.data})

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
