"""How figures read as text, in a terminal and in files. This imports nothing that is slow."""

from collections.abc import Mapping
from typing import Any

from gmtctr.reporting.figures import FIGURES, shown

NOT_PROBABILITIES = "Negatives are sampled: these scores rank items, and are not probabilities."
Line = Mapping[Any, Any]  # of a table, by column


def is_known(value: Any) -> bool:
    return value is not None and value == value


def figure(value: Any, form: str = ".4f") -> str:
    return format(value, form) if is_known(value) else "-"


def typeset(value: Any, form: str = ".4f") -> str:
    """A figure for a page, with a true minus sign."""
    return figure(value, form).replace("-", "−" if is_known(value) else "–")


def duration(seconds: float) -> str:
    if not is_known(seconds):
        return "-"
    if seconds >= 100:
        return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def interval(line: Line) -> str:
    return f"{line['low']:+.4f} to {line['high']:+.4f}"


def rows_and_pages(line: Line) -> str:
    """What a leaderboard's figures were measured on."""
    if line.get("requests"):
        return f"{line['requests']:,} lists from the whole catalogue"
    pages = f", {line['pages']:,} pages with both labels" if line["pages"] else ""
    return f"{line['test_rows']:,} test rows{pages}"


def delay_heading(visibility: str, delay: str) -> str:
    if visibility == "frozen":
        return "frozen" if delay == "0s" else f"frozen, {delay} late"
    return "at once" if delay == "0s" else f"{delay} late"


def leaderboard_cells(line: Line) -> dict[str, str]:
    """A model's cells by their headings, without its difference from the baseline."""
    cells = {"Model": line["model"], "Seeds": str(line.get("seeds", 1) or "-")}
    for name in shown(line):
        spread = line.get(f"{name}_sd") if name in (line["metric"], "logloss") else None
        mean = figure(line[name], FIGURES[name].form)
        cells[FIGURES[name].heading] = f"{mean} ± {spread:.4f}" if is_known(spread) else mean
    if "history" in line:  # Runs that are compared on an input have only their figures.
        cells["History"] = line["history"]
        cells["Parameters"] = figure(line["parameters"], ",.0f")
        cells["Training"] = duration(line["train_seconds"])
    return cells
