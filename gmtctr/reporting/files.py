"""A report's files: tables as CSV, leaderboards as Markdown, and what they may replace."""

import html
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from gmtctr.errors import InputError
from gmtctr.reporting.text import Line, interval, is_known, leaderboard_cells
from gmtctr.reporting.verdicts import verdict
from gmtctr.storage import staged
from gmtctr.storage.mirror import send

MARKDOWN_OPENING = "<!-- Written by gmtctr report, which replaces it. -->"
_OPENING = 40  # All pages, and all Markdown files, start with the same bytes, at least this many.


class Summarised:
    """Shows a result with a `table` and a `summary` briefly, at a prompt and in a notebook."""

    def __repr__(self: Any) -> str:
        return f"{self._board().to_string(index=False)}\n{self.summary}\nThe report is {self.page}"

    def _repr_html_(self: Any) -> str:
        words = html.escape(f"{self.summary}\nThe report is {self.page}").replace("\n", "<br>")
        return f"{self._board().to_html(index=False)}<p>{words}</p>"

    def _board(self: Any) -> pd.DataFrame:
        return pd.DataFrame(map(leaderboard_cells, self.table.to_dict("records"))).fillna("")


def write_report(folder: Path, texts: Mapping[str, str], access: int) -> None:
    """Writes files by name. They replace an earlier report, but never any other file."""
    if folder.is_file():
        raise InputError(f"out={folder} is a file. Name a folder.")
    contents = {folder / name: text.encode() for name, text in texts.items()}
    for path, content in contents.items():
        if path.exists() and not _is_earlier_report(path, content):
            raise InputError(
                f"{path} is not an earlier report, and is never overwritten. "
                "Move it, or add out=FOLDER."
            )
    with ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(staged(path, access)).write_bytes(content)
    send(folder)


def _is_earlier_report(path: Path, new: bytes) -> bool:
    """A table is known by its columns, in any order: a verdict's, and no foreign one."""
    with path.open("rb") as file:
        start = file.read(len(new))
    if path.suffix != ".csv":
        return start[:_OPENING] == new[:_OPENING]
    found, ours = (set(text.partition(b"\n")[0].rstrip().split(b",")) for text in (start, new))
    return {b"model", b"difference", b"low", b"high", b"verdict"} <= found <= ours


def as_csv(table: pd.DataFrame) -> str:
    def inert(cell: Any) -> Any:  # a spreadsheet would run these as formulas
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]", cell) else cell

    if "parameters" in table:
        table = table.assign(parameters=table["parameters"].round().astype("Int64"))
    texts = {name: table[name].map(inert) for name in ("data", "model", "target") if name in table}
    return table.assign(**texts).to_csv(index=False, lineterminator="\n")


def escaped(text: str) -> str:
    """The text on one line, with nothing that Markdown would take for markup."""
    marks = r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(marks, r"\\\g<0>", " ".join(text.split()))


def as_markdown(table: pd.DataFrame, notes: Iterable[str]) -> str:
    """A leaderboard, under its verdict and the `notes`."""
    lines = [_markdown_cells(line) for line in table.to_dict("records")]
    rule = ["---" if name in ("Model", "Verdict", "History") else "--:" for name in lines[0]]
    rows = [list(lines[0]), rule, *(map(escaped, line.values()) for line in lines)]
    finding, detail = map(escaped, verdict(table))
    board = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([f"**{finding}** {detail}", *map(escaped, notes), board])


def _markdown_cells(line: Line) -> dict[str, str]:
    model, seeds, deciding, *others = leaderboard_cells(line).items()
    gap = f"{line['difference']:+.4f} ({interval(line)})" if is_known(line["difference"]) else ""
    against = {"Against baseline (95% interval)": gap, "Verdict": line["verdict"]}
    return dict([model, seeds, deciding, *against.items(), *others])
