"""What fitting any model gives back."""

from dataclasses import dataclass, field
from typing import Any

from gmtctr.runs.fitted import FittedModel

Length = dict[str, Any]  # of a stage: `rounds`, or `epochs` and the epochs of the rate's `decays`


@dataclass(frozen=True)
class Fit:
    model: FittedModel
    rows: int  # trained on, counting each pass
    seconds: float  # in training steps: with loading, without validation and compilation
    best: list[Length]  # for each stage, how long it took to reach the weights that were kept
    curve: list[dict[str, float | None]] = field(default_factory=list)  # one entry a validation
