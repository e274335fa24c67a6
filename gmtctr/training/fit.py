"""What fitting any model gives back, and the progress shown meanwhile."""

from dataclasses import dataclass, field
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from gmtctr.runs.fitted import FittedModel

Length = dict[str, Any]  # of a stage: `rounds`, or `epochs` and the epochs of the rate's `decays`


@dataclass(frozen=True)
class Fit:
    model: FittedModel
    rows: int  # trained on, counting each pass
    seconds: float  # in training steps: with loading, without validation and compilation
    best: list[Length]  # for each stage, how long it took to reach the weights that were kept
    curve: list[dict[str, float | None]] = field(default_factory=list)  # one entry a validation


def progress_bar(shown: bool) -> Progress:
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TextColumn("{task.fields[rate]:,.0f} rows/s"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not (shown and console.is_terminal),
        redirect_stdout=False,
    )
