"""The Python API. Each function does what the command of the same name does."""

from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from gmtctr.config.callbacks import Callbacks
from gmtctr.config.command import Command
from gmtctr.config.compose import compose_retraining, compose_searches, compose_sweep, nested
from gmtctr.config.interpolation import resolved
from gmtctr.config.overrides import GROUPS, parse_overrides
from gmtctr.data.dataset import Dataset
from gmtctr.data.frames import with_stored_frames
from gmtctr.errors import InputError, suggest
from gmtctr.experiments.backtest import run_backtest, run_name
from gmtctr.experiments.backtest_periods import BacktestSettings
from gmtctr.experiments.job import run_job
from gmtctr.experiments.on_ray import RayLauncher
from gmtctr.experiments.prepare import prepare
from gmtctr.experiments.settings import Job
from gmtctr.experiments.sweep import one_by_one, run_sweep
from gmtctr.experiments.tuning import run_searches
from gmtctr.extras import needs_extra
from gmtctr.graph.export.explorer import GraphExplorer
from gmtctr.graph.export.files import read_pyg, write_graphml, write_pyg
from gmtctr.graph.export.pyg import without_held_out
from gmtctr.graph.store.build import cached_graph, need_both_ends
from gmtctr.graph.store.graph import Graph, GraphView
from gmtctr.inference.adding import add
from gmtctr.inference.evaluation import evaluate_run
from gmtctr.inference.files import predict_rows
from gmtctr.inference.parts import is_ray, map_parts
from gmtctr.inference.predictor import Predictor as Predictor
from gmtctr.inference.recommending.files import lists_asked
from gmtctr.inference.scorer import Scorer
from gmtctr.inspection.audit import unnamed_time
from gmtctr.inspection.infer_config import infer_config
from gmtctr.io.arguments import with_local_arguments
from gmtctr.io.frames import path_for
from gmtctr.live.writes import Added
from gmtctr.reporting.backtest.report import Backtest, build_backtest
from gmtctr.reporting.explain.explanation import build_explanation
from gmtctr.reporting.figures import check_metric
from gmtctr.reporting.report import Report, build_report
from gmtctr.reporting.same_rows import report_on_input
from gmtctr.reporting.tracking import Tracker
from gmtctr.retraining.comparison import MAX_CHANGE
from gmtctr.retraining.retrain import Retrained, Retraining
from gmtctr.runs.folder import Run
from gmtctr.serving.export import export_run
from gmtctr.serving.settings import RunSource, ServerSettings
from gmtctr.storage import access_of, refuse_occupied, staged
from gmtctr.storage.copying import copy_entry
from gmtctr.storage.mirror import fetched, run_at, staging
from gmtctr.storage.objects import StrPath, located, url_of

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

_STARTS = ("scratch", "weights")
_EXPORTS = ("pyg", "graphml")


@with_local_arguments
def init(*overrides: str, out: StrPath, **settings: Any) -> list[str]:
    """Write a data config for a raw log to `out`, and return the notes of its audit.

    Settings come as the command's arguments, or as keywords: `path="log.csv"`, `label="click"`.
    """
    prefixed = [f"data.{override.removeprefix('data.')}" for override in overrides]
    typed = {key: values[0] for key, values in parse_overrides(prefixed, multirun=False).items()}
    given = nested(resolved(typed, "", lambda: nested(typed)) | _keywords({"data": settings}))
    given = given.get("data", {})
    data, text = infer_config(given, _path(out))
    notes = Dataset.load(folder := prepare(data)).notes  # so the config is known to load
    with staged(_path(out), access_of(folder)) as draft:
        draft.write_text(text, encoding="utf-8")
    return list(notes)


@with_local_arguments
def train(*overrides: str, out: StrPath, **settings: Any) -> dict[str, Any]:
    """Train one model, write its run to `out`, and return its metrics.

    Settings come as the command's arguments, `"trainer.max_epochs=3"`, or as keywords:
    `model="deepfm"`, `trainer={"max_epochs": 3}`. A DataFrame can stand for any path under `data`.
    With `resume=True`, a job that was stopped goes on from its checkpoint in `out`.
    """
    command = _command(overrides, settings, multirun=False)
    job = _job(command)
    with Callbacks(command).of_run(job, _path(out)):
        return run_job(job, _path(out), command.resume)


@with_local_arguments
def sweep(*overrides: str, out: StrPath, **settings: Any) -> Report:
    """Train a model for each combination of values, as in `"seed=0,1"`, and compare them.

    A failed job is listed in the report. If all of them fail, InputError is raised.
    """
    command = _command(overrides, settings, multirun=True)
    jobs = with_stored_frames(compose_sweep(command.choices, command.configs), unnamed_time)
    with (callbacks := Callbacks(command)).of_sweep(jobs, _path(out)) as launch:
        failures = run_sweep(jobs, _path(out), launch)
    if len(failures) == len(jobs):
        raise InputError(f"Every job failed. The first: {next(iter(failures.values()))}")
    found = replace(build_report(_path(out)), failures=failures)  # not those of other sweeps
    callbacks.tracker.finish([_path(out) / name for name in jobs], found.page)
    return found


@with_local_arguments
def tune(*overrides: str, out: StrPath, **settings: Any) -> pd.DataFrame:
    """Give each model `trials` trials on validation rows, and write its best config to `out`.

    Returns a line for each trial.
    """
    command = _command(overrides, settings, multirun=True)
    trials = command.choices.pop("trials", [20])
    if len(trials) > 1 or type(trials[0]) is not int or trials[0] < 1:
        raise InputError("trials must be one whole number, from 1 up.")
    searches = compose_searches(command.choices, command.configs)
    tracker = Tracker(command.tracking)
    jobs = with_stored_frames({name: search.job for name, search in searches.items()}, unnamed_time)
    searches = {name: replace(search, job=jobs[name]) for name, search in searches.items()}
    if (launch := command.launcher(_path(out))) is one_by_one:
        found = run_searches(searches, trials[0], _path(out))
    elif isinstance(launch, RayLauncher):
        with launch.validating() as validate:
            found = run_searches(searches, trials[0], _path(out), validate)
    else:
        raise InputError("Of the launchers, tune takes only hydra/launcher=ray.")
    tracker.log_trials(found, next(iter(jobs.values())).data.name, _path(out))
    return found


@with_local_arguments
def backtest(*overrides: str, out: StrPath, **settings: Any) -> Backtest:
    """Train and test each job of a sweep on `folds` consecutive periods, and compare them.

    It also takes `period`, and a report's `baseline` and `metric`. Call it again to resume.
    """
    command = _command(overrides, settings, multirun=True)
    choices = command.choices
    given = {key: choices.pop(key) for key in BacktestSettings.model_fields if key in choices}
    for key, values in given.items():
        if len(values) > 1:
            raise InputError(f"{key} takes one value.")
    periods = BacktestSettings.parse({key: values[0] for key, values in given.items()})
    jobs = with_stored_frames(compose_sweep(choices, command.configs))
    check_metric(periods.metric, any(job.data.page for job in jobs.values()))
    with (callbacks := Callbacks(command)).of_sweep(jobs, _path(out)) as launch:
        folds = run_backtest(jobs, periods, _path(out), launch)
    found = build_backtest(folds, periods.baseline, periods.metric)
    runs = (run_name(fold, name) for fold in range(len(folds.periods)) for name in jobs)
    callbacks.tracker.finish([folds.out / name for name in runs], found.page)
    return found


@with_local_arguments
def predict(
    run: StrPath,
    input: StrPath | pd.DataFrame,
    output: StrPath | None = None,
    *,
    column: str = "score",
    visibility: str | None = None,
    delay: str | None = None,
    until: str | None = None,
    encoding: str | None = None,
    events: StrPath | None = None,
    device: str | None = None,
    engine: str = "local",
) -> pd.DataFrame:
    """The rows of `input`, in order, with their scores in `column`; also written to `output`.

    With `engine="ray"`, both are folders of parts, and the result has a line for each part.
    """
    parts: list[pa.Table] = []
    scorer = Scorer(_path(run), visibility, delay, until, encoding, events=events, device=device)
    with closing(scorer):
        if is_ray(engine):
            return map_parts(scorer, partial(predict_rows, column=column), _source(input), output)
        with nullcontext() if output is None else staging(output) as target:
            predict_rows(scorer, _source(input), target, column, parts.append)
    scored = pa.concat_tables(parts)
    if isinstance(input, pd.DataFrame):
        names = scorer.dataset.settings.score_columns(column)
        frame = input.assign(**{name: scored[name].to_numpy() for name in names})
    else:
        frame = scored.to_pandas()
    frame.attrs["unknown"] = scorer.unknowns.shares
    frame.attrs["sampled_negatives"] = not scorer.dataset.settings.labelled
    return frame


@with_local_arguments
def recommend(
    run: StrPath,
    input: StrPath | pd.DataFrame | None = None,
    output: StrPath | None = None,
    *,
    engine: str = "local",
    **settings: Any,
) -> pd.DataFrame:
    """The list for each row of `input`, or else for each user; also written to `output`.

    `settings` are the command's, but `processes` is 1 unless it is given. With `engine="ray"`,
    `input` and `output` are folders of parts, and the result has a line for each part.
    """
    parts: list[pa.Table] = []
    source = None if input is None else _source(input)
    with lists_asked(_path(run), settings) as (scorer, write):
        if is_ray(engine):
            return map_parts(scorer, write, source, output)
        with nullcontext() if output is None else staging(output) as target:
            write(scorer, source, target, collect=parts.append)
    return pa.concat_tables(parts).to_pandas()


@with_local_arguments
def evaluate(
    run: StrPath,
    input: StrPath | pd.DataFrame | None = None,
    *,
    visibility: str | None = None,
    delay: str | None = None,
    encoding: str | None = None,
    events: StrPath | None = None,
    device: str | None = None,
    catalogue: bool = False,
) -> dict[str, Any]:
    """The figures of a run on its test rows, or on the labelled rows of `input`.

    With `events`, the rows of `input` also see the events of that store that came before them.
    `catalogue` adds the figures of lists from the whole catalogue, under that key.
    """
    _check_events(events, input)
    scorer = Scorer(_path(run), visibility, delay, encoding=encoding, events=events, device=device)
    with closing(scorer):
        if catalogue:
            scorer.need_graph()
        state = scorer.trained if events is None else scorer.snapshot()
        return evaluate_run(scorer, None if input is None else _source(input), state, catalogue)


def serve(
    run: StrPath,
    *,
    visibility: str | None = None,
    delay: str | None = None,
    until: str | None = None,
    events: StrPath | None = None,
    skew: str | None = None,
    device: str | None = None,
    **settings: Any,
) -> None:
    """Answer HTTP requests with a run, until SIGTERM or Ctrl-C. `settings` are the command's."""
    server = ServerSettings.parse(_plain(settings))
    token = server.token()
    with needs_extra("serve", "gmtctr serve"):
        from gmtctr.serving.server import run_server
    options: dict[str, Any] = {"visibility": visibility, "delay": delay, "until": until}
    options |= {"events": events, "skew": skew, "device": device}
    given = {key: value for key, value in options.items() if value is not None}
    run_server(server, token, RunSource(located(run), given))


@with_local_arguments
def export(run: StrPath, *, out: StrPath) -> float:
    """Write a tabular model to the folder `out` as ONNX, with a description of its inputs.

    Returns the largest difference found between ONNX Runtime's scores and the run's own.
    """
    return export_run(_path(run), _path(out))


@with_local_arguments
def update(
    run: StrPath,
    input: StrPath | pd.DataFrame,
    *,
    kind: str | None = None,
    visibility: str | None = None,
    encoding: str | None = None,
    events: StrPath | None = None,
    skew: str | None = None,
    correct: bool = False,
) -> Added:
    """Add the events in `input` to the run's store, or to the store `events`.

    With `correct`, they replace what is stored, and so may lower a label.
    Given their `kind`, the rows are those of a table of entities or of a relation.
    """
    scorer = Scorer(
        _path(run), visibility, encoding=encoding, events=events, skew=skew, create=True
    )
    with closing(scorer):
        return add(scorer, _source(input), kind, correct)


@with_local_arguments
def retrain(
    *overrides: str,
    run: StrPath,
    out: StrPath,
    events: StrPath | None = None,
    promote: StrPath | None = None,
    start: str = "scratch",
    min_rows: int = 100,
    metric: str | None = None,
    max_change: float = MAX_CHANGE,
    skew: str | None = None,
    **settings: Any,
) -> Retrained:
    """Train `run` again with what was added to it, and compare the two on the newest rows.

    The link `promote` is repointed to `out`, unless that is clearly worse than the run it names,
    or the click rate has changed by more than the factor `max_change`.
    `start` is "scratch" or "weights". Other settings change the run's, as in `train`.
    """
    if start not in _STARTS:
        raise InputError(f"start: there is no '{start}'. {suggest(str(start), _STARTS)}")
    folder = Run.skim(_path(run)).folder.resolve()
    command = _command(overrides, settings, multirun=False)
    values = {key: choices[0] for key, choices in command.choices.items()}
    job = compose_retraining(folder, values, start == "weights", command.configs)
    job, tracker = with_stored_frames({"": job})[""], Tracker(command.tracking)
    link = None if promote is None else _path(promote)
    found = Retraining(folder, job, _path(out), link, events, metric, min_rows, max_change, skew)()
    tracker.finish([_path(out)])
    return found


@with_local_arguments
def report(
    runs: StrPath | Sequence[StrPath],
    *,
    baseline: str | None = None,
    by: str | Sequence[str] = (),
    out: StrPath | None = None,
    metric: str | None = None,
    input: StrPath | pd.DataFrame | None = None,
    events: StrPath | None = None,
) -> Report:
    """Compare the runs at or under a folder, and write the report there or in `out`.

    `metric` is the figure that decides: by default page AUC where there are pages, or else AUC.

    With `input`, the `runs` are a list, and are compared on its labelled rows. Those rows also see
    the earlier ones of the store `events`.
    """
    if input is not None:
        if by:
            raise InputError("by= slices the runs' own test rows: leave it or input= out.")
        folders = [runs] if isinstance(runs, str | PathLike) else runs
        target = None if out is None else _path(out)
        return report_on_input(
            [*map(run_at, folders)], _source(input), baseline, metric, events, target
        )
    if events is not None or not isinstance(runs, str | PathLike):
        raise InputError("A list of runs, or events=, needs input=FILE: the rows to compare on.")
    columns = [by] if isinstance(by, str) else by
    return build_report(
        run_at(runs), baseline, columns, None if out is None else _path(out), metric
    )


@with_local_arguments
def explain(
    run: StrPath,
    input: StrPath | pd.DataFrame | None = None,
    *,
    out: StrPath | None = None,
    rows: int = 5,
    encoding: str | None = None,
    events: StrPath | None = None,
) -> dict[str, Any]:
    """What makes up the scores of `input` or the test rows: on average, and in the first `rows`.

    The folder `out` gets the same as JSON and as a page.
    """
    _check_events(events, input)
    source = None if input is None else _source(input)
    folder = None if out is None else _path(out)
    return build_explanation(_path(run), source, folder, rows, encoding, events)


@with_local_arguments
def build_graph(
    *overrides: str, out: StrPath | None = None, export: Sequence[str] = (), **settings: Any
) -> GraphExplorer:
    """Build the graph that a job would use. `export` may hold "pyg" and "graphml"."""
    for form in export:
        if form not in _EXPORTS:
            raise InputError(f"export: no format '{form}'. {suggest(form, _EXPORTS)}")
    if out is not None:
        refuse_occupied(_path(out))
    elif export:
        raise InputError("export= needs out=FOLDER.")
    job = _job(_command(overrides, settings, multirun=False))
    need_both_ends(job.data)
    data_folder = prepare(job.data)
    dataset = Dataset.load(data_folder)
    folder = cached_graph(data_folder, dataset, job.graph)
    view = GraphView(Graph.load(folder), job.graph, job.visibility_in(dataset))
    explorer = GraphExplorer(dataset, view, job.seed)
    if out is not None:
        with staged(_path(out), access_of(data_folder)) as draft:
            copy_entry(data_folder, draft / "data")
            copy_entry(folder, draft / "graph")
            if "pyg" in export:
                write_pyg(explorer.to_pyg(held_out=True), draft)
            if "graphml" in export:
                write_graphml(explorer.to_networkx(), draft / "graph.graphml")
    return explorer


def load_pyg(folder: StrPath, held_out: bool = False) -> "HeteroData":
    """The graph that `gmtctr graph export=pyg` wrote. `held_out` is as for its `to_pyg`."""
    data = read_pyg(fetched(folder))
    return data if held_out else without_held_out(data)


def _check_events(events: StrPath | None, rows: StrPath | pd.DataFrame | None) -> None:
    if events is not None and rows is None:
        raise InputError("events= needs input=FILE: the test rows see only the run's own data.")


def _path(path: StrPath) -> Path:
    return Path(url_of(path) or path).expanduser()


def _source(rows: StrPath | pd.DataFrame) -> Path | pd.DataFrame:
    return rows if isinstance(rows, pd.DataFrame) else _path(rows)


def _command(overrides: Sequence[str], settings: Mapping[str, Any], multirun: bool) -> Command:
    command = Command(overrides, _keywords(settings), multirun)
    if command.flags.cfg or command.flags.info:
        raise InputError("--cfg and --info are for the commands train, tune and backtest.")
    return command


def _keywords(settings: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in settings.items():
        if key in GROUPS and isinstance(value, Mapping):
            values |= {f"{key}.{inner}": _plain(part) for inner, part in value.items()}
        else:
            values[key] = _plain(value)
    return values


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, pd.DataFrame):
        return str(path_for(value))
    return str(value) if isinstance(value, PathLike) else value


def _job(command: Command) -> Job:
    return with_stored_frames({"": command.first.job()}, unnamed_time)[""]
