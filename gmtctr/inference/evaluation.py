"""A run's figures on its own test rows, or on a labelled file."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from gmtctr.data.building.examples import drop_rows, need_rows
from gmtctr.data.dataset import TEST, UNSCORED, Dataset, Log
from gmtctr.data.labels.events import read_kinds
from gmtctr.data.labels.windows import (
    mark_open_targets,
    still_open,
    without_nameless_rows,
    without_open_rows,
)
from gmtctr.data.new_rows import (
    impressions_of,
    labelled_rows,
    own_labels,
    split_lines,
    used_rows,
)
from gmtctr.data.schema import DataSettings
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError
from gmtctr.inference.assessment import assess
from gmtctr.inference.recommending.figures import MOST_REQUESTS, catalogue_figures
from gmtctr.inference.scorer import Scorer, Source
from gmtctr.io.table import Table
from gmtctr.live.snapshot import Snapshot
from gmtctr.runs.fitted import score_rows


def evaluate_run(
    scorer: Scorer, source: Source | None, state: Snapshot, catalogue: bool = False
) -> dict[str, Any]:
    """`state` is the history. The figures of the test rows are also stored, for reports."""
    if source is None:
        scorer.run.need_test_rows()
        log, notes = scorer.dataset.log, list[str]()
    else:
        state, log, notes = with_input(scorer, source, state, catalogue)
    rows = log.rows_of(TEST)
    figures = assess(state.dataset, log, rows, score_rows(*scorer.model_on(state), log, rows))
    if source is not None and not scorer.dataset.settings.labelled:
        notes.append("The input has only positives, so only the figures of its lists count.")
    figures |= {
        "visibility": scorer.visibility.mode,
        "delay": scorer.setup.delay,
        "sampled_negatives": not scorer.dataset.settings.labelled,
        "notes": notes,
    }
    if source is not None:
        figures["unknown"] = scorer.unknowns.shares
    if source is None and scorer.run.metrics["reads_history"]:
        try:
            scorer.run.store_evaluation(figures)
        except (OSError, InputError) as error:
            notes.append(f"These figures are not stored for reports: {error}")
    if catalogue:
        is_own = source is None and scorer.setup == scorer.run.setup()
        figures["catalogue"] = catalogue_figures(scorer, state, log, MOST_REQUESTS, is_own)
    return figures


def with_input(
    scorer: Scorer, source: Source, state: Snapshot, for_lists: bool = False
) -> tuple[Snapshot, Log, list[str]]:
    """Rows that are later than the log join it, so that they see each other as test rows do."""
    data = scorer.dataset.settings
    if not (data.labelled or for_lists):
        raise InputError(
            "This run has no data.label, so other rows can judge only its lists. Use gmtctr "
            "evaluate with catalogue=true."
        )
    needed = [data.label or data.event, data.time if data.timed else None, *data.drop]
    with scorer.reading(source, list(filter(None, needed))) as table:
        table, notes = drop_rows(table, data)
        need_rows(table, notes)
        shown, lines = split_lines(table, state.dataset)
        need_rows(shown, ["Only its impressions can be judged."])
        for column in (column for column in data.context if column not in table):
            raise InputError(f"{table.label} has no column '{column}', which impressions need.")
        # Lines that are no later than the log do not join it, but they still give labels.
        labels, nameless = own_labels(shown, lines, state.dataset) if data.event else (None, None)
        scorer.unknowns.check(state.dataset, impressions_of(shown, state.dataset), shown.text)
        for note in scorer.unknowns.notes:
            logging.getLogger(__name__).info(note)
        notes += _missing_columns(table, data)
        if (new := _new_lines(table, state)).any():
            state = state.grown(lambda live: [live.add_table(table.take(new))])
        rows = labelled_rows(shown, state.dataset, labels)  # new users and items have numbers now
        rows = replace(rows, page=scorer.paged(rows, shown).page)
    rows, remarks = _judged(rows, nameless, state.dataset)
    notes += remarks
    if (used := used_rows(scorer.dataset, rows) & (rows.part == TEST)).any():
        rows = replace(rows, part=np.where(used, UNSCORED, rows.part))
        notes.append(f"Left out {used.sum():,} rows that the run was trained or validated on.")
        if not (rows.part == TEST).any():
            raise InputError(f"No row is left to judge: give later ones. {notes[-1]}")
    return state, rows, notes


def _missing_columns(table: Table, data: DataSettings) -> list[str]:
    """Notes on the columns without which the figures are not like those of the test rows."""
    effects = {target.label: f"'{target.name}' is not judged" for target in data.all_targets[1:]}
    effects |= {data.weight: "all rows weigh the same", data.page: "its pages are not known"}
    return [
        f"The input has no '{column}', so {effect}."
        for column, effect in effects.items()
        if column and column not in table
    ]


def _new_lines(table: Table, state: Snapshot) -> np.ndarray:
    """Impressions after the log's last, and other events after its newest."""
    dataset, data = state.dataset, state.dataset.settings
    if not (data.timed and data.time and dataset.clock):
        return np.zeros(len(table), bool)
    time, ends = dataset.clock.decode(table, data.time), dataset.log.time[-1]
    if data.event:
        ends = np.where(read_kinds(table, data, dataset.codecs.events) < 0, ends, state.newest)
    return time > ends


def _judged(rows: Log, nameless: np.ndarray | None, dataset: Dataset) -> tuple[Log, list[str]]:
    """The rows as TEST rows, but for those whose label cannot be known when the input ends."""
    data, deadline = dataset.settings, np.broadcast_to(LATEST, len(rows))
    is_open = still_open(data.all_targets[0], rows.time, rows.page, deadline)
    if is_open.all():
        raise InputError(
            f"No row of the input can be judged: each one's window of {data.window} is still open "
            "at its last impression. Give an input that covers more than a window."
        )
    part, notes = without_open_rows(np.full(len(rows), TEST, np.int8), is_open, data)
    if nameless is not None:
        part, remarks = without_nameless_rows(part, nameless)
        notes += remarks
        if not (part == TEST).any():
            raise InputError(" ".join(["No row of the input can be judged.", *notes]))
    if rows.targets is not None:
        mark_open_targets(rows.targets, rows, deadline, data)
    return replace(rows, part=part), notes
