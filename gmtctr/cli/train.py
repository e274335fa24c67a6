"""Train a model, or with -m a job for each combination of values.

  gmtctr train data=log data.path=log.csv data.user=COL data.item=COL data.label=COL \\
      data.time=COL out=RUN
  gmtctr train -m data=kuairand data.root=DIR model=gmt,deepfm seed=0,1 out=SWEEP

  data=         simulated (the default), log, a preset, or your own .yaml file
  model=        gmt (the default), another model's name, or your own .yaml file
  graph=        a graph recipe
  experiment=   a ready-made sweep
  out=          the run's folder, which is never overwritten (default: outputs/DATE_TIME)
  resume=true   goes on with the run in out=, from its last checkpoint
  init_from=    a run to train further, on newer data; its settings are the defaults
  refit=        a run to train again on all rows, for as long as was best for it
  seed=         fixes weights, shuffling and draws
  visibility=   rolling (the default) or frozen
  delay=        how late feedback arrives, such as 1h
  trainer.processes=N     spreads one job over N processes; or start it under torchrun
  hydra/launcher=joblib   with -m, runs jobs at once; ray and submitit_slurm use a cluster
  tracking=     an MLflow server or file, which gets each job's settings, figures and report
  --config-dir DIR, --config-name NAME, --cfg job [--resolve], --info    as in Hydra

Any setting can be changed by its dotted key: 'data.context=[COL,COL]', 'data.outcomes=[COL]',
data.users=FILE, data.items=FILE, trainer.max_epochs=3, model.width=64, graph.neighbours=30.
"""

import gmtctr
from gmtctr.cli.arguments import take
from gmtctr.cli.report import print_report
from gmtctr.cli.tables import by_target, print_catalogue, print_figures
from gmtctr.errors import InputError
from gmtctr.reporting.text import NOT_PROBABILITIES


def run(arguments: list[str]) -> int:
    from gmtctr.training.distributed.process_group import first_to_say, torchrun_group

    try:
        return _train(arguments, silent=bool((group := torchrun_group()) and not group.leads))
    except InputError as error:
        if first_to_say(str(error)):
            raise
        return 1


def _train(arguments: list[str], silent: bool) -> int:
    from gmtctr.config.command import Command

    values, overrides = take(arguments, "out")
    if (command := Command(overrides, {}, None)).show():
        return 0
    out = command.folder(values.get("out"), needed=command.resume)
    if command.multirun:
        report = gmtctr.sweep(*overrides, out=out)
        print_report(report)
        print(f"The runs are in {out}")
        return 1 if report.failures else 0
    metrics = gmtctr.train(*overrides, out=out)
    if silent:
        return 0
    if metrics["test"] is None:
        print(f"Trained on all {metrics['rows']['train']:,} rows, so there are no test figures.")
        print(f"The run is in {out}")
        return 0
    parts = by_target(metrics["valid"], "valid") | by_target(metrics["test"], "test")
    if metrics["test_without_events"]:
        parts |= by_target(metrics["test_without_events"], "test, with no new events")
    print_figures([metrics["model"]], [([name], figures) for name, figures in parts.items()])
    if "catalogue" in metrics:
        print_catalogue({metrics["model"]: metrics["catalogue"]})
    if metrics["reads_history"]:
        print(f"Visibility: {metrics['visibility']}; delay: {metrics['delay']}.")
    if metrics["sampled_negatives"]:
        print(NOT_PROBABILITIES)
    for warning in metrics["warnings"]:
        print(warning)
    print(f"The run is in {out}")
    return 0
