"""A run's figures on its own test rows, or on a labelled file. The journal plays no part."""

from dataclasses import replace
from typing import Any

import numpy as np

from gmtctr.data.building.examples import drop_rows, need_rows
from gmtctr.data.dataset import TEST, Log
from gmtctr.data.new_rows import labelled_rows, untimed_overlap
from gmtctr.errors import InputError
from gmtctr.inference.assessment import assess
from gmtctr.inference.scorer import Scorer, Source
from gmtctr.live.snapshot import Snapshot
from gmtctr.runs.fitted import score_rows


def evaluate_run(scorer: Scorer, source: Source | None) -> dict[str, Any]:
    """The figures of the test rows are also stored in the run, for reports."""
    if source is None:
        scorer.run.need_test_rows()
        state, log, notes = scorer.trained, scorer.dataset.log, list[str]()
    else:
        state, log, notes = _with_input(scorer, source)
    rows = log.rows_of(TEST) if source is None else np.arange(len(log))
    figures = assess(state.dataset, log, rows, score_rows(*scorer.model_on(state), log, rows))
    figures |= {
        "visibility": scorer.visibility.mode,
        "delay": scorer.setup.delay,
        "sampled_negatives": scorer.dataset.settings.label is None,
        "notes": notes,
    }
    if source is None and state.graph:
        try:
            scorer.run.store_evaluation(figures)
        except OSError as error:
            notes.append(f"These figures are not stored for reports: {error}")
    return figures


def _with_input(scorer: Scorer, source: Source) -> tuple[Snapshot, Log, list[str]]:
    """Rows that are later than the log join it, so that they see each other as test rows do."""
    state, data = scorer.trained, scorer.dataset.settings
    if not data.label:
        raise InputError("This run has no data.label, so only its own test rows have labels.")
    time = [data.time] if data.time and data.timed else []
    with scorer.reading(source, [data.label, *time, *data.drop]) as table:
        table, notes = drop_rows(table, data)
        need_rows(table, notes)
        rows = labelled_rows(table, state.dataset)
        later = data.timed & (rows.time > state.dataset.log.time[-1])
        if later.any():
            state = state.grown(lambda live: [live.add_rows(table.take(later))])
            rows = labelled_rows(table, state.dataset)  # new users and items have numbers now
        rows = replace(rows, page=scorer.paged(rows, table).page)
    notes += untimed_overlap(state.dataset, rows)
    if not data.split.hold_out and data.timed and not later.all():
        notes.append(
            f"Warning: {(~later).sum():,} rows are no later than the rows that the model was "
            "trained on. If they are among those, these figures are too good."
        )
    return state, rows, notes
