"""Add new events to a run, so that later scores see them.

  gmtctr update run=RUN input=today.csv

The input has the log's columns. Rows with the same `event_id` count once, with the latest label
and outcomes; rows without one are added each time. All the rows are added, or none.

  events=       an event store to add to, in place of the run's journal: an SQLite file,
                or postgresql://USER@HOST/DATABASE
  kind=         user, item, another node type or a relation: the input is rows of its table instead
  skew=15h      how far ahead of the clock an event may be dated
  visibility=   rolling, to add to a frozen run
  encoding=     of the input, in place of the log's
"""

from dataclasses import asdict

import gmtctr
from gmtctr.cli.arguments import exactly


def run(arguments: list[str]) -> None:
    optional = ("events", "kind", "skew", "visibility", "encoding")
    values = exactly(arguments, ("run", "input"), optional)
    counts = asdict(gmtctr.update(**values))
    print(", ".join(f"{count:,} {name}" for name, count in counts.items()))
