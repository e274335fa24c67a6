"""Measure a finished run on its test rows, or on a labelled file.

gmtctr evaluate run=RUN input=next_week.csv
gmtctr evaluate run=SWEEP delay=1m,1h,1d

run=          a run, or a folder of them
input=        labelled rows in the log's columns; those after the log's end see each other
events=       with input=: an event store, whose earlier events those rows see too
catalogue=true    also judges lists of 20 from the whole catalogue: recall, nDCG and coverage
delay=        how late feedback arrives, in place of the run's own; several are tried in turn
visibility=   rolling or frozen, in place of the run's own
device=       cpu (the default), cuda, cuda:N or auto
encoding=     of the input, in place of the log's

Figures for the test rows are stored in the run's folder, where gmtctr report finds them.
"""

from collections.abc import Sequence
from typing import Any

import gmtctr
from gmtctr.cli.arguments import exactly, listed, parsed
from gmtctr.cli.tables import by_target, print_catalogue, print_figures
from gmtctr.errors import InputError
from gmtctr.reporting.text import NOT_PROBABILITIES, figure


def run(arguments: list[str]) -> None:
    from gmtctr.reporting.collect import find_runs
    from gmtctr.reporting.delays import feels_delay
    from gmtctr.storage.mirror import run_at, shown

    optional = ("input", "events", "visibility", "delay", "encoding", "device")
    values: dict[str, Any] = exactly(arguments, ("run",), (*optional, "catalogue"))
    values["catalogue"] = parsed("catalogue", values.get("catalogue", "false"), bool)
    folder = run_at(values.pop("run"))
    delays: Sequence[str | None] = listed(values.pop("delay", "")) or [None]
    runs, failures = find_runs(folder)
    if not runs or runs[0].folder == folder:
        if len(delays) == 1:
            return _print_one(gmtctr.evaluate(folder, delay=delays[0], **values))
    elif any(delays) or "visibility" in values:
        runs = [one for one in runs if feels_delay(one)]
    if not runs:
        raise InputError(f"{folder} holds no finished run that reads the history of a timed log.")
    for delay in delays:  # a misspelt one must not wait for its turn
        runs[0].setup(delay=delay)

    results = {
        shown(one.folder): [gmtctr.evaluate(one.folder, delay=d, **values) for d in delays]
        for one in runs
    }
    lines = [
        ([title, result["visibility"], result["delay"]], figures)
        for name, delays in results.items()
        for result in delays
        for title, figures in by_target(result, name).items()
    ]
    print_figures(["run", "visibility", "delay"], lines)
    if values["catalogue"]:
        late = {f"{name} {one['delay']}": one for name, delays in results.items() for one in delays}
        print_catalogue({name: one["catalogue"] for name, one in late.items()})
    _print_notes([result for delays in results.values() for result in delays])
    for name, cause in failures.items():
        print(f"{name} failed: {cause}")
    return None


def _print_one(result: dict[str, Any]) -> None:
    for title, own in {"": result, **result.get("targets", {})}.items():
        parts = {"all": own, **own["slices"]}
        print("\n" * bool(title), end="")
        print_figures([title], [([name], figures) for name, figures in parts.items()])
        print(f"GAUC: {figure(own['gauc'])}")
    if lists := result.get("catalogue"):
        print_catalogue({"this run": lists, "by its score alone": lists["model_alone"]})
    print(f"Visibility: {result['visibility']}; delay: {result['delay']}.")
    _print_notes([result])


def _print_notes(results: list[dict[str, Any]]) -> None:
    if any(result["sampled_negatives"] for result in results):
        print(NOT_PROBABILITIES)
    for note in dict.fromkeys(note for result in results for note in result["notes"]):
        print(note)
