"""Shows on a terminal how far training has come, and how long it may still take."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn


@dataclass(frozen=True)
class Outlook:
    """When training will end. Early stopping makes that a range."""

    soonest: int  # the last step, if no further validation gains
    latest: int  # the last step that the limits allow
    validating: float = 0.0  # the seconds that validation adds to a step, on average

    def time_left(self, step: int, seconds: float) -> str:
        """After `step` steps that took `seconds`."""
        pace = seconds / step + self.validating
        least, most = (_clock((end - step) * pace) for end in (self.soonest, self.latest))
        return f"{least} left" if least == most else f"{least} to {most} left"


def _clock(seconds: float) -> str:
    longest = timedelta(days=999)  # `max_epochs` has no limit
    return str(timedelta(seconds=round(min(seconds, longest.total_seconds()))))


@contextmanager
def progress_bar(
    shown: bool, outlook: Outlook
) -> Iterator[Callable[[int, float, int, float], None]]:
    """Gives a function of the steps, epochs, rows and seconds so far. Full is the soonest end."""
    console = Console(stderr=True)
    if not (shown and console.is_terminal):
        yield lambda *_: None
        return
    columns = TextColumn("{task.description}"), BarColumn(20), TextColumn("{task.fields[pace]}")
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=2
    ) as bar:
        task = bar.add_task("", total=outlook.soonest, pace="")

        def show(step: int, epochs: float, rows: int, seconds: float) -> None:
            pace = f"{rows / seconds:,.0f} rows/s  {outlook.time_left(step, seconds)}"
            bar.update(task, description=f"  epoch {epochs:5.2f}", completed=step, pace=pace)

        yield show
