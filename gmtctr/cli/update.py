"""Add new events to a run, so that later scores see them.

  gmtctr update run=RUN input=today.csv

The input has the log's columns. Rows with the same `event_id`, user and item are versions of one
event, whose labels only rise. Adding a file again changes nothing. All the rows are added, or none.

  events=       an event store to add to, in place of the run's own: an SQLite file,
                or postgresql://USER@HOST/DATABASE
  correct=true  these versions replace what is stored, and may lower a label
  kind=         user, item, another node type or a relation: the input is rows of its table instead
  skew=15h      how far ahead of the clock an event may be dated
  visibility=   rolling, to add to a frozen run
  encoding=     of the input, in place of the log's
"""

from dataclasses import asdict

import gmtctr
from gmtctr.cli.arguments import exactly
from gmtctr.errors import InputError


def run(arguments: list[str]) -> None:
    optional = ("events", "kind", "skew", "visibility", "encoding", "correct")
    values = exactly(arguments, ("run", "input"), optional)
    if (correct := values.pop("correct", "false").lower()) not in ("true", "false"):
        raise InputError("correct must be true or false.")
    counts = asdict(gmtctr.update(**values, correct=correct == "true"))
    print(", ".join(f"{count:,} {name}" for name, count in counts.items()))
