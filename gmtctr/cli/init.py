"""Look at a raw log, write a config for it, and check it for leaks.

  gmtctr init path=log.csv items=items.csv out=my.yaml
  gmtctr train data=my.yaml

  path=             the log: a file, a folder of parts, or a pattern
  users=, items=    their tables
  tables=           further tables, for init to place: 'tables=[a.csv,b.csv]' or 'tables=*.csv'
  out=              the config, which is never overwritten (default: data.yaml)

Any data setting replaces a guess, with or without its prefix: label=COL, threshold=4,
'context=[COL,COL]', data.time_format=day_first. label=null is for a log of clicks only, and
event=COL for one with a line for each view or purchase. query= reshapes the files first.
"""

import shlex

import gmtctr
from gmtctr.cli.arguments import take
from gmtctr.errors import InputError


def run(arguments: list[str]) -> None:
    from gmtctr.storage.mirror import fetched

    values, settings = take(arguments, "out")
    if bare := next((setting for setting in settings if "=" not in setting), None):
        raise InputError(f"Cannot read '{bare}': settings are written as key=value, such as path=.")
    out = values.get("out", "data.yaml")
    notes = gmtctr.init(*settings, out=out)
    print(fetched(out).read_text(encoding="utf-8"))
    print("Audit:", *notes, sep="\n  ")
    print(f"\nCheck the guesses in {out}, then: gmtctr train {shlex.quote(f'data={out}')}")
