"""Show what makes up a score, and what a model attends to, as a page and as JSON.

gmtctr explain run=RUN input=rows.csv out=FOLDER

run=          a finished run of any model
input=        rows in the log's columns (default: the run's test rows)
out=          a new folder for explanation.html and explanation.json
rows=         how many of the first rows are shown one by one (default: 5)
events=       with input=: an event store to read, in place of the run's own
encoding=     of the input, in place of the log's

An explanation shows what the model relies on, not why anyone chose an item.
"""

from typing import Any

import gmtctr
from gmtctr.cli.arguments import exactly, inside
from gmtctr.errors import InputError

_JOINERS = "\u200c\u200d"  # which Persian words and emoji need


def run(arguments: list[str]) -> None:
    values = exactly(arguments, ("run", "out"), ("input", "rows", "events", "encoding"))
    rows = values.pop("rows", "5")
    if not rows.isdecimal():
        raise InputError(f"rows={rows}: give a number of rows, such as rows=10.")
    explanation = gmtctr.explain(**values, rows=int(rows))
    for row in explanation["rows"]:
        for line in _lines(row, explanation["targets"][0], explanation["item_column"]):
            print("".join(c if c.isprintable() or c in _JOINERS else ascii(c)[1:-1] for c in line))
    print(*dict.fromkeys([explanation["contribution_caveat"], explanation["caveat"]]), sep="\n")
    print(f"The explanation is {inside(values['out'], 'explanation.html')}")


def _lines(row: dict[str, Any], target: str, item_column: str | None) -> list[str]:
    """A row's score, and its three largest parts."""
    item = f", item {row['given'][item_column]}" if item_column else ""
    title = f" ({row['title']})" if row["title"] else ""
    baseline, parts = row["contributions"]["baseline"][target], row["contributions"]["parts"]
    return [
        f"Row {row['row']}{item}{title}: score {row['score']:.2%}, baseline {baseline:.2%}",
        *(f"  {100 * part['effect'][target]:+6.2f} points  {part['label']}" for part in parts[:3]),
    ]
