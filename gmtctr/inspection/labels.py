"""Guesses a table's label, when that came about, and further labels that have their own times."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gmtctr.data.codecs.labels import LabelCodec
from gmtctr.data.codecs.numbers import NumberCodec, finite
from gmtctr.data.codecs.times import fit_times
from gmtctr.data.labels.columns import has_time
from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError
from gmtctr.inspection import roles
from gmtctr.inspection.draft import GuessedConfig
from gmtctr.inspection.windows import propose_window
from gmtctr.io.cells import is_empty
from gmtctr.io.table import Table

_LEAST = 30  # positives that make a label worth a target of its own
_AGREE = 0.8  # the share of the rows with a label or its time that have both


@dataclass(frozen=True, eq=False)
class _Later:
    """A column of times that some rows have, mostly after their own time."""

    column: str
    filled: np.ndarray
    delays: np.ndarray  # of the filled rows


def find_label(columns: list[str]) -> tuple[list[str], list[str]]:
    """The columns that are named like a click, and those named like a grade."""
    columns = [column for column in columns if not roles.is_id(column)]
    graded = [column for column in columns if roles.mentions(column, roles.GRADES)]
    graded += [c for c in columns if roles.mentions(c, "value") and roles.mentions(c, "event")]
    return roles.named(columns, roles.CLICKS), roles.named(columns, roles.GRADES) + graded


def guess_label(log: Table, draft: GuessedConfig) -> None:
    columns = draft.unused(log.columns)
    clicks, grades = find_label(columns)
    draft.guess("label", next(iter(clicks + grades), None), roles.BY_NAME)
    if "label" not in draft.values:
        among = f", one of: {', '.join(columns[:30])}" * bool(columns)
        raise InputError(
            f"{log.label}: which column says whether the item was clicked? Add label=COLUMN"
            f"{among}. If every row is a click, add label=null. If each line is a view, a purchase "
            "or the like, add event=COLUMN."
        )
    if not draft.values["label"]:
        roles.need(log, draft.values, ("user", "item"), "label=null draws negatives, which")
    data = draft.settings()
    if not data.label or data.threshold is not None or _labels(log, data.label, data) is not None:
        return
    with suppress(InputError):  # a label of words is refused later, with its remedy
        numbers = finite(log, data.label, NumberCodec.fit(log, data.label, data.decimal)[1])
        if not np.isin(numbers[np.isfinite(numbers)], (0, 1)).all():
            threshold = roles.even_threshold(numbers)
            share = f"{(numbers >= threshold).mean():.0%} of rows"
            even = f"Guessed, as the most even split: from here up is a click, which is {share}."
            draft.guess("threshold", int(threshold) if threshold % 1 == 0 else threshold, even)
            draft.questions.append(
                f"From what '{data.label}' up is a row a success? See threshold."
            )


def _labels(
    log: Table, column: str, data: DataSettings, threshold: float | None = None
) -> np.ndarray | None:
    """Which rows are positive, if the column can be read as a label."""
    try:
        return LabelCodec.fit(log, column, threshold, data.decimal).decode(log, column) == 1
    except InputError:
        return None


def guess_label_times(log: Table, draft: GuessedConfig, times: list[str]) -> list[str]:
    """Pairs each label with the column of times that is filled just where it is 1.

    Returns the columns that must stay out of sight: later times, and labels that arrive with them.
    """
    data = draft.settings()
    label = _labels(log, data.label, data, data.threshold) if data.label else None
    if label is None or not data.timed:
        return []
    columns = [c for c in draft.unused(log.columns) if c in times or roles.mentions(c, roles.TIMES)]
    time = roles.times_of(log, data)[1]
    later = list(_later_times(log, [*filter(None, [data.label_time]), *columns], data))
    fitting = [found for found in later if _fits(found, label)]
    if fitting:
        comment = f"Guessed: it is filled where '{data.label}' is 1. Until then, other rows "
        draft.guess("label_time", fitting[0].column, f"{comment}see no label.")
    if fitting and draft.values["label_time"] == fitting[0].column and "window" not in draft.values:
        window, held = propose_window(fitting[0].delays, time, 1.0)
        draft.guess("window", window, f"Guessed: of the positive labels, {held}.")
        draft.questions.append(f"For how long may '{data.label}' still turn 1? See window.")
    elif "label_time" not in draft.values:
        draft.questions += filter(None, (_doubt(found, label, data) for found in later))
    others = [found for found in later if found not in fitting]
    return [found.column for found in later] + _guess_targets(log, draft, others, time, label)


def _later_times(log: Table, columns: list[str], data: DataSettings) -> Iterator[_Later]:
    clock, time = roles.times_of(log, data)
    for column in columns:
        if (filled := has_time(log, column)).all() or not filled.any():
            continue
        try:
            delays = fit_times(log.take(filled), column, data.time_format, clock)[1] - time[filled]
        except InputError:
            continue
        if (delays >= 0).mean() >= 0.9:
            yield _Later(column, filled, delays)


def _fits(found: _Later, label: np.ndarray) -> bool:
    """A few positives may lack their time, and a few negatives may have one."""
    both, either = (found.filled & label).sum(), (found.filled | label).sum()
    return bool(both >= _AGREE * either and found.delays[label[found.filled]].min() >= 0)


def _doubt(found: _Later, label: np.ndarray, data: DataSettings) -> str | None:
    """A question about a column that would fit the label, but for times that are too early."""
    if (found.filled & label).sum() < _AGREE * (found.filled | label).sum():
        return None
    return (
        f"Is '{found.column}' when '{data.label}' came about? {(found.delays < 0).sum():,} rows "
        "have it before their own time. Mend those, and add it as label_time."
    )


def _guess_targets(
    log: Table, draft: GuessedConfig, later: list[_Later], time: np.ndarray, first: np.ndarray
) -> list[str]:
    """Returns the further labels that have their own times. An outcome would be seen too early.

    `first` is the label. A further one may be empty where that is 0, and is then `given` it.
    """
    data, targets, found_labels, notes = draft.settings(), [], [], []
    for column in draft.unused(log.columns) if later else ():
        stated = ~is_empty(log.text(column))
        if roles.distinct(log, column) not in (2, 3):
            continue
        if (values := _labels(log.take(stated), column, data)) is None:
            continue
        label = stated.copy()
        label[stated] = values
        if not (found := next((found for found in later if _fits(found, label)), None)):
            continue
        found_labels.append(column)
        if min(label.sum(), (~label).sum()) >= _LEAST and stated[first].all():
            window, held = propose_window(found.delays, time, 1.0)
            given = {} if stated.all() else {"given": data.label}
            targets.append({"name": column, "label_time": found.column, "window": window, **given})
            notes.append(f" Of '{column}', {held}.")
    draft.guess("targets", targets, f"Guessed: further labels with their times.{''.join(notes)}")
    return found_labels
