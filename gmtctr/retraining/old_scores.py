"""Scores the test rows of a retrained run with the run in use."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd

from gmtctr.data.added import ADDED
from gmtctr.data.building.added_rows import are_added
from gmtctr.data.building.examples import Examples, RawLog, arrange, context_sources, read_log
from gmtctr.data.dataset import TEST, Dataset, Impressions, Log
from gmtctr.data.labels.history import used_until
from gmtctr.data.new_rows import impressions_of
from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError
from gmtctr.experiments.prepare import with_root
from gmtctr.experiments.settings import Job
from gmtctr.inference.recommending.figures import SOME_REQUESTS
from gmtctr.inference.recommending.recommender import Recommender
from gmtctr.inference.recommending.requests import positives_in, requests_of
from gmtctr.inference.scorer import Scorer
from gmtctr.io.chunks import numbered
from gmtctr.io.frames import cell_table
from gmtctr.io.reader import open_reader
from gmtctr.io.table import Origin, Table
from gmtctr.live.snapshot import Snapshot
from gmtctr.retraining.planning import last_time
from gmtctr.runs.fitted import score_rows
from gmtctr.runs.folder import Run


def own_scores(run: Run) -> np.ndarray:
    """A run's stored scores of its test rows, in the log's order."""
    return run.predictions()["score"].to_numpy()[np.argsort(run.test_rows())]


def scores_of(old: Scorer, new: Run) -> np.ndarray:
    """What `old` gives the test rows of `new`, when each sees all that came before it."""
    dataset, data = new.dataset(), _data_of(new)
    with open_reader(data.derive, data.encoding) as reader:
        raw = read_log(reader, data)
        state = _with_later_rows(old, raw)
        table = _test_table(raw, dataset, data, old.dataset)
        log, test = dataset.log, dataset.log.rows_of(TEST)
        rows: Impressions = replace(impressions_of(table, state.dataset), time=log.time[test])
        if log.page is not None and log.page_time is not None:
            page = np.unique(log.page[test], return_inverse=True)[1]
            rows = replace(rows, page=page, page_time=log.page_time[test])
        rows = old.paged(rows, table)
        return score_rows(*old.model_on(state), rows, numbered(len(rows)))[:, 0]


def lists_of(old: Scorer, new: Run) -> list[pd.DataFrame]:
    """The figures of each run's lists, for the test positives of `new` that `old` has not used."""
    dataset, data = new.dataset(), _data_of(new)
    rows = positives_in(dataset.log, TEST)
    rows = rows[dataset.log.as_of[rows] > used_until(old.dataset)]
    requests = requests_of(dataset, dataset.log, rows, SOME_REQUESTS)
    with open_reader(data.derive, data.encoding) as reader, closing(Scorer(new.folder)) as ours:
        for scorer in (old, ours):
            scorer.need_graph()
        states = {old: _with_later_rows(old, read_log(reader, data)), ours: ours.trained}
        return [Recommender(scorer).judged(state, requests) for scorer, state in states.items()]


def _data_of(new: Run) -> DataSettings:
    data = with_root(Job.parse(new.config).data)
    return data.model_copy(update={"added": str(new.data_folder / ADDED)})


def _with_later_rows(old: Scorer, raw: RawLog) -> Snapshot:
    """The old run with its additions, and with the rows that its source files have gained."""
    state, trained, later = old.snapshot(), old.trained, []
    parts = [(raw.table, raw.time, last_time(trained.dataset), last_time(state.dataset))]
    if raw.events:
        parts.append((raw.events.table, raw.events.time, trained.newest, state.newest))
    for table, time, end_of_files, end in parts:
        if (new := time > np.where(are_added(table), end, end_of_files)).any():
            later.append(table.take(new))
    return state.grown(lambda live: [*map(live.add_table, later)]) if later else state


def _test_table(raw: RawLog, dataset: Dataset, data: DataSettings, old: Dataset) -> Table:
    """The IDs of the test rows, which may be sampled negatives, and their context for `old`."""
    ids = {name: entities.ids for name, entities in dataset.entities.items()}
    rows = arrange(raw, ids, data)[0]
    test = _places(rows, dataset.log)
    if (test < 0).any():
        raise InputError(
            f"{raw.table.label} changed while the run was trained, so it cannot be compared. "
            "Retrain with another out=."
        )
    columns = {
        c: ids[role].take(getattr(rows, role)[test]).to_pylist() for role, c in data.roots.items()
    }
    context = tuple(name for name in old.settings.context if name in raw.table)
    sources = context_sources(raw.table, rows, data.model_copy(update={"context": context}))[0]
    for name, source in sources.items():
        tested, codec = raw.table.take(source[test]), old.codecs.context[name]
        cells = codec.decode(tested, name) if codec.kind == "numeric" else tested.text(name)
        columns[name] = cells.tolist()
    origin = Origin("the test rows", len(test))
    return cell_table(raw.table.connection, origin, columns.items(), {}, list(columns), [])


def _places(rows: Examples, log: Log) -> np.ndarray:
    """The place of each test row among `rows`, or -1. The files may have grown meanwhile."""

    def keys(source_rows: Examples | Log, at: np.ndarray) -> pd.MultiIndex:
        frame = pd.DataFrame(
            {name: getattr(source_rows, name)[at] for name in ("time", "user", "item")}
        )
        return pd.MultiIndex.from_frame(frame.assign(repeat=frame.groupby([*frame]).cumcount()))

    test = log.rows_of(TEST)
    late = np.flatnonzero(rows.as_of >= log.as_of[test].min())
    return np.r_[late, -1][keys(rows, late).get_indexer(keys(log, test))]
