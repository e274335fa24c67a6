"""Score a raw file with a finished run.

  gmtctr predict run=RUN input=rows.csv output=scores.csv

The input needs the user, item and context columns. The output is its rows and columns, in
order, plus `score`: as CSV, TSV, JSON, JSON Lines or Parquet, by its name.

  column=       the name of the score column
  visibility=   rolling or frozen, in place of the run's own
  delay=        how late feedback arrives, in place of the run's own
  until=        hide edges from this time on
  encoding=     of the input, in place of the log's
"""

import gmtctr
from gmtctr.cli.arguments import exactly
from gmtctr.cli.tables import NOT_PROBABILITIES


def run(arguments: list[str]) -> None:
    optional = ("column", "visibility", "delay", "until", "encoding")
    values = exactly(arguments, ("run", "input", "output"), optional)
    scored = gmtctr.predict(**values)
    print(f"Scored {len(scored):,} rows into {values['output']}")
    if scored.attrs["sampled_negatives"]:
        print(NOT_PROBABILITIES)
