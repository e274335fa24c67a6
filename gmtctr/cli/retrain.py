"""Train a run again on what has come since, compare the two, and promote the new one.

  gmtctr retrain run=current events=STORE out=runs/tuesday promote=current

It takes the run's settings, its source files as they are now, and the added events and entities.
Both runs are judged on the newest rows, which neither was trained or validated on.

  run=            the run to train again (required)
  out=            the new run's folder (required)
  events=         the event store (default: the run's own, which the new run goes on with)
  promote=        a symbolic link, repointed to the new run unless that is clearly worse
                  than the run that the link names
  start=scratch   or weights, to go on from those of the run
  min_rows=100    with fewer new rows, nothing is trained
  metric=         the figure that decides, as in gmtctr report
  max_change=1.5  the new run is held back if the click rate changes by a greater factor
  skew=15h        events dated further ahead of the clock are not trained on

Any setting of gmtctr train can be changed too, as in trainer.max_epochs=2.

Exit status: 0, promoted (or, with no promote=, not clearly worse); 3, held back; 4, too few
new rows; 1, an error. The same command is safe to run again: it goes on where it stopped.
"""

import gmtctr
from gmtctr.cli.arguments import exactly, take
from gmtctr.cli.report import print_paired
from gmtctr.errors import InputError

_STATUS = {"promoted": 0, "accepted": 0, "worse": 3, "too few": 4}


def run(arguments: list[str]) -> int:
    from gmtctr.retraining.comparison import MAX_CHANGE

    required, optional = (
        ("run", "out"),
        ("events", "promote", "start", "min_rows", "metric", "max_change", "skew"),
    )
    overrides = take(arguments, *required, *optional)[1]
    values = exactly([word for word in arguments if word not in overrides], required, optional)
    if not (rows := values.pop("min_rows", "100")).isdecimal():
        raise InputError("min_rows must be a whole number, from 0 up.")
    try:
        factor = float(values.pop("max_change", MAX_CHANGE))
    except ValueError:
        raise InputError("max_change must be a factor above 1, such as 2.") from None
    result = gmtctr.retrain(*overrides, **values, min_rows=int(rows), max_change=factor)
    if len(result.table):
        print_paired(result.table)
    print(result.summary)
    return _STATUS[result.outcome]
