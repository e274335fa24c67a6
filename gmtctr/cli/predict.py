"""Score a raw file with a finished run.

  gmtctr predict run=RUN input=rows.csv output=scores.csv

The input needs the user, item and context columns. The output is its rows and columns, in
order, plus `score`: as CSV, TSV, JSON, JSON Lines or Parquet, by its name. Either may
be a pipe, such as /dev/stdin and /dev/stdout.

  column=       the name of the score column
  events=       an event store to read, in place of the run's own
  visibility=   rolling or frozen, in place of the run's own
  delay=        how late feedback arrives, in place of the run's own
  until=        hide edges from this time on
  device=       cpu (the default), cuda, cuda:N or auto
  encoding=     of the input, in place of the log's
  engine=ray    scores a folder of parts on a Ray cluster, into a new folder of parts
"""

import sys
from contextlib import closing
from pathlib import Path

import gmtctr
from gmtctr.cli.arguments import exactly
from gmtctr.reporting.text import NOT_PROBABILITIES


def run(arguments: list[str]) -> None:
    from gmtctr.inference.files import predict_rows
    from gmtctr.inference.parts import is_ray
    from gmtctr.inference.scorer import Scorer
    from gmtctr.io.lakes import pinned
    from gmtctr.io.writer import is_stream
    from gmtctr.storage.mirror import staging

    places, optional = ("run", "input", "output"), ("visibility", "delay", "until", "encoding")
    values = exactly(arguments, places, ("column", "events", "device", "engine", *optional))
    if is_ray(values.get("engine", "local")):
        counts = gmtctr.predict(**values)["rows"]
        print(f"Scored {counts.sum():,} rows into {len(counts):,} parts in {values['output']}")
        return
    column, sizes = values.get("column", "score"), list[int]()
    visibility, delay, until, encoding = map(values.get, optional)
    events, device = values.get("events"), values.get("device")
    scorer = Scorer(values["run"], visibility, delay, until, encoding, events=events, device=device)
    with closing(scorer), pinned(), staging(values["output"]) as output:
        source = Path(values["input"]).expanduser()
        predict_rows(scorer, source, output, column, lambda part: sizes.append(len(part)))
    rows = sum(sizes)
    lines = [f"Scored {rows:,} row{'s' * (rows != 1)} into {values['output']}"]
    lines += scorer.unknowns.notes + [NOT_PROBABILITIES] * (not scorer.dataset.settings.labelled)
    print(*lines, sep="\n", file=sys.stderr if is_stream(output) else sys.stdout)
