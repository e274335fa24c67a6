"""Show what a model attends to, as a page and as JSON.

gmtctr explain run=RUN input=rows.csv out=FOLDER

run=          a run of gmt, another graph model, interhat or autoint
input=        rows in the log's columns (default: the run's test rows)
out=          a new folder for explanation.html and explanation.json
rows=         how many of the first rows are shown one by one (default: 5)
encoding=     of the input, in place of the log's

Attention shows salience, not cause.
"""

from pathlib import Path

import gmtctr
from gmtctr.cli.arguments import exactly
from gmtctr.errors import InputError


def run(arguments: list[str]) -> None:
    values = exactly(arguments, ("run", "out"), ("input", "rows", "encoding"))
    rows = values.pop("rows", "5")
    if not rows.isdecimal():
        raise InputError(f"rows={rows}: give a number of rows, such as rows=10.")
    explanation = gmtctr.explain(**values, rows=int(rows))
    print(explanation["caveat"])
    print(f"The explanation is {Path(values['out'], 'explanation.html')}")
