"""The settings of one job, and which of them decide its result."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import model_validator

from gmtctr.data.schema import DataSettings, NegativeSettings
from gmtctr.models.base import NetworkSettings
from gmtctr.runs.setup import Setup
from gmtctr.runs.upgrade import Identity, earlier_rules, resumed_config, upgraded_config
from gmtctr.settings import leaves
from gmtctr.storage.objects import located
from gmtctr.training.settings import TrainerSettings

# Trainer settings that are no part of a result.
MACHINE = {"threads", "loaders", "device", "tensorboard", "checkpoint_seconds"}
_INCIDENTAL = {"data.root", "data.added", *(f"trainer.{name}" for name in MACHINE)}


class Job(Setup):
    data: DataSettings
    trainer: TrainerSettings = TrainerSettings()
    variant: str | None = None  # what reports call this job, in place of its model's name
    init_from: str | None = None  # a run whose weights to start from
    refit: str | None = None  # a run that says how long to train, with no rows held out
    _resumed: Identity | None = None  # what an earlier release stored of this job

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
        config, data = self._config(), self.data
        if not data.simulate and (data.root or not data.download):
            config["data"]["root"] = located(data.root or ".")
        return config

    def identity(self, data_key: str) -> Identity:
        """By dotted key. Two jobs with the same identity do the same work."""
        return identity_of(self._config(), data_key)

    def resuming(self, stored: Identity) -> Self:
        """The job under the settings with which an earlier release began it, if one did."""
        config, stored = self.model_dump(mode="json"), dict.fromkeys(_INCIDENTAL) | stored
        if (earlier := resumed_config(config, stored)) == config:
            return self
        data = self.data if earlier["data"]["audit"] else self.unaudited().data
        job = self.parse(upgraded_config(earlier)).model_copy(update={"data": data})
        job._resumed = stored
        return job

    def unaudited(self) -> Self:
        """The job with its data as earlier releases read it, to go on with work that they began."""
        rules = earlier_rules(self.data.negatives.model_dump())
        rules["negatives"] = NegativeSettings(**rules["negatives"])
        return self.model_copy(update={"data": self.data.model_copy(update=rules)})

    def _config(self) -> dict[str, Any]:
        """A resumed job stores only the keys that it had, so that its command still resumes it."""
        config = self.model_dump(mode="json")
        return config if self._resumed is None else resumed_config(config, self._resumed)


def identity_of(config: Mapping[str, Any], data_key: str) -> Identity:
    """The settings that decide a job's result, by dotted key, and its data's fingerprint."""
    return {k: value for k, value in leaves(config) if k not in _INCIDENTAL} | {"data": data_key}
