"""Add new events to a run, so that later scores see them.

  gmtctr update run=RUN input=today.csv

The input has the log's columns. Rows with the same `event_id` count once, with the latest label
and outcomes; rows without one are added each time. All the rows are added, or none.

  kind=         user, item or another node type: the input is rows of its table instead
  visibility=   rolling, to add to a frozen run
  encoding=     of the input, in place of the log's
"""

from dataclasses import asdict

import gmtctr
from gmtctr.cli.arguments import exactly


def run(arguments: list[str]) -> None:
    values = exactly(arguments, ("run", "input"), ("kind", "visibility", "encoding"))
    counts = asdict(gmtctr.update(**values))
    print(", ".join(f"{count:,} {name}" for name, count in counts.items()))
