"""Measure a finished run on its test rows, or on a labelled file.

gmtctr evaluate run=RUN delay=1h
gmtctr evaluate run=RUN input=next_week.csv

input=        labelled rows in the log's columns; those after the log's end see each other
delay=        how late feedback arrives, in place of the run's own
visibility=   rolling or frozen, in place of the run's own
encoding=     of the input, in place of the log's
"""

import gmtctr
from gmtctr.cli.arguments import exactly
from gmtctr.cli.tables import NOT_PROBABILITIES, figure, print_table


def run(arguments: list[str]) -> None:
    values = exactly(arguments, ("run",), ("input", "visibility", "delay", "encoding"))
    result = gmtctr.evaluate(**values)
    print_table(
        ["", "rows", "AUC", "log loss", "calibration"],
        [
            [
                name,
                f"{part['rows']:,}",
                figure(part["auc"]),
                figure(part["logloss"]),
                figure(part["calibration"], ".3f"),
            ]
            for name, part in {"all": result, **result["slices"]}.items()
        ],
    )
    print(f"GAUC: {figure(result['gauc'])}")
    print(f"Visibility: {result['visibility']}; delay: {result['delay']}.")
    if result["sampled_negatives"]:
        print(NOT_PROBABILITIES)
    for note in result["notes"]:
        print(note)
