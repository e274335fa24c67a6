"""Pick the best items of the whole catalogue, for every user or for each line of a file.

  gmtctr recommend run=RUN top=10 output=picks.parquet
  gmtctr recommend run=RUN input=requests.csv output=picks.csv 'where={genre: [Drama, War]}'

The output has the input's columns, then item, rank, the scores, and the utility that gives the
order: as CSV, TSV, JSON, JSON Lines or Parquet, by its name.

  input=        a user on each line, and perhaps a time and context (default: every user, now)
  top=          the length of a list (default: 10)
  seen=true     also recommends items for which the user has a positive
  exclude=      items to leave out: [ID,ID]
  where=        keep only items with these values in the item table: {COLUMN: [VALUE, VALUE]}
                or with numbers in a range: {COLUMN: {min: 5, max: 50}}
  weights=      what each target is worth: {click: 1, purchase: 20}
  value=        a numeric column of the item table that multiplies the utility, such as a margin
  explain=true  adds each item's source, and the user's earlier items that led to it
  processes=    how many to use (default: one for each core)
  engine=ray    spreads a folder of requests over a Ray cluster, into a new folder of parts
  events=, visibility=, delay=, until=, device=, encoding=    as for gmtctr predict
"""

import sys
from pathlib import Path
from typing import Any

import gmtctr
from gmtctr.cli.arguments import exactly, listed, parsed


def run(arguments: list[str]) -> None:
    from gmtctr.inference.parts import is_ray
    from gmtctr.inference.recommending.files import SETTINGS, lists_asked
    from gmtctr.io.lakes import pinned
    from gmtctr.io.writer import is_stream
    from gmtctr.quota import usable_cores
    from gmtctr.storage.mirror import staging

    values: dict[str, Any] = exactly(arguments, ("run", "output"), ("input", "engine", *SETTINGS))
    kinds = {"top": int, "processes": int, "seen": bool, "explain": bool}
    kinds |= {"where": dict[str, str | list[str] | dict[str, str]], "weights": dict[str, float]}
    values |= {key: parsed(key, values[key], kind) for key, kind in kinds.items() if key in values}
    values |= {"exclude": listed(values["exclude"])} if "exclude" in values else {}
    if is_ray(values.get("engine", "local")):
        counts = gmtctr.recommend(**values)["rows"]
        print(f"Wrote {counts.sum():,} picks into {len(counts):,} parts in {values['output']}")
        return
    settings = {"processes": usable_cores()} | {k: values[k] for k in SETTINGS if k in values}
    source, sizes = Path(values["input"]).expanduser() if "input" in values else None, list[int]()
    asked = lists_asked(values["run"], settings)
    with asked as (scorer, write), pinned(), staging(values["output"]) as output:
        write(scorer, source, output, collect=lambda part: sizes.append(len(part)))
    stream = sys.stderr if is_stream(output) else sys.stdout
    print(f"Wrote {sum(sizes):,} picks to {values['output']}", file=stream)
