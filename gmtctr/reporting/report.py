"""Compares runs, and writes the page and the tables."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gmtctr.errors import InputError
from gmtctr.reporting.comparison import compare, delay_command
from gmtctr.reporting.page import report_page
from gmtctr.reporting.text import as_csv, as_markdown
from gmtctr.reporting.verdicts import limits
from gmtctr.storage import staged

_OPENING = 40  # All reports in one file format start with the same bytes, at least this many.


@dataclass(frozen=True)
class Report:
    table: pd.DataFrame  # a line for each model; only lines of one `contest` share test rows
    slices: pd.DataFrame  # test figures by a column or, where `by` is empty, by amount of history
    delays: pd.DataFrame  # test figures with late feedback; NaN until `evaluate` stores them
    failures: dict[str, str]  # the cause, for each job that left no run
    page: Path  # report.md and report.csv lie beside it
    summary: str  # the findings in words, with any warnings
    targets: pd.DataFrame  # like `table`, with a line for each further target and model
    differences: pd.DataFrame  # the paired interval of each target, figure and model


def build_report(
    folder: Path,
    baseline: str | None = None,
    by: Sequence[str] = (),
    out: Path | None = None,
    metric: str | None = None,
) -> Report:
    comparisons, failures = compare(folder, baseline, by, metric)
    standings = [[comparison.main, *comparison.further] for comparison in comparisons]
    lines, out = _joined([[one.table for one in own] for own in standings]), out or folder
    forms = {
        out / "report.html": report_page(folder, comparisons, failures),
        out / "report.md": as_markdown(comparisons, failures),
        out / "report.csv": as_csv(lines),
    }
    write_pages({path: text.encode() for path, text in forms.items()})
    words = [sentence for own in standings for one in own for sentence in one.findings]
    words += dict.fromkeys(note for own in standings for note in limits(own[0].contest))
    if any(comparison.lacks_delays for comparison in comparisons):
        words.append(f"To add figures with late feedback: {delay_command(folder)}")
    return Report(
        table=lines[lines["target"] == ""].reset_index(drop=True),
        slices=_joined([[comparison.slices] for comparison in comparisons]),
        delays=_joined([[comparison.delays] for comparison in comparisons]),
        failures=failures,
        page=out / "report.html",
        summary="\n".join(words),
        targets=lines[lines["target"] != ""].reset_index(drop=True),
        differences=_joined([[one.differences for one in own] for own in standings]),
    )


def _joined(tables: Sequence[Sequence[pd.DataFrame]]) -> pd.DataFrame:
    """The tables of each contest in turn, with its number."""
    joined = pd.concat(map(pd.concat, tables), keys=range(len(tables)), names=["contest", None])
    return joined.reset_index("contest").reset_index(drop=True)


def write_pages(contents: dict[Path, bytes]) -> None:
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
