"""Compares runs, and writes the page and the tables."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gmtctr.errors import InputError
from gmtctr.reporting.comparison import Comparison, compare, delay_command
from gmtctr.reporting.page import report_page
from gmtctr.reporting.text import as_csv, as_markdown
from gmtctr.storage import staged

_OPENING = 40  # All reports in one file format start with the same bytes, at least this many.


@dataclass(frozen=True)
class Report:
    table: pd.DataFrame  # a line for each model; only lines of one `contest` share test rows
    slices: pd.DataFrame  # test AUC by a column or, where `by` is empty, by amount of history
    delays: pd.DataFrame  # test AUC with late feedback; NaN where `evaluate` has not stored it
    failures: dict[str, str]  # the cause, for each job that left no run
    page: Path  # report.md and report.csv lie beside it
    summary: str  # the findings in words


def build_report(
    folder: Path, baseline: str | None = None, by: Sequence[str] = (), out: Path | None = None
) -> Report:
    comparisons, failures = compare(folder, baseline, by)
    table, out = _joined(comparisons, "table"), out or folder
    forms = {
        out / "report.html": report_page(folder, comparisons, failures),
        out / "report.md": as_markdown(comparisons, failures),
        out / "report.csv": as_csv(table),
    }
    _write({path: text.encode() for path, text in forms.items()})
    words = [" ".join(comparison.verdict()) for comparison in comparisons]
    if any(comparison.lacks_delays for comparison in comparisons):
        words.append(f"To add AUC with late feedback: {delay_command(folder)}")
    slices, delays = _joined(comparisons, "slices"), _joined(comparisons, "delays")
    return Report(table, slices, delays, failures, out / "report.html", "\n".join(words))


def _joined(comparisons: Sequence[Comparison], name: str) -> pd.DataFrame:
    tables = [getattr(comparison, name) for comparison in comparisons]
    joined = pd.concat(tables, keys=range(len(tables)), names=["contest", None])
    return joined.reset_index("contest").reset_index(drop=True)


def _write(contents: dict[Path, bytes]) -> None:
    """Writes the files. It replaces an earlier report, but refuses to replace any other file."""
    for path, content in contents.items():
        if path.parent.is_file():
            raise InputError(f"out={path.parent} is a file. Name a folder.")
        if path.exists():
            with path.open("rb") as file:
                if file.read(_OPENING) != content[:_OPENING]:
                    raise InputError(
                        f"{path} is not an earlier report, and is never overwritten. "
                        "Move it, or add out=FOLDER."
                    )
    with ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(staged(path)).write_bytes(content)
