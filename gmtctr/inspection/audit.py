"""Builds a data set whose figures production would get too.

Each finding changes the settings, and the data set is built again; or else it stops the job.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.added import EventIndex
from gmtctr.data.building.dataset import build_dataset
from gmtctr.data.building.examples import read_log
from gmtctr.data.dataset import NOBODY, VALID, Dataset
from gmtctr.data.fields import Field
from gmtctr.data.labels.columns import LabelColumns
from gmtctr.data.schema import USER, DataSettings, SplitSettings
from gmtctr.data.times import LATEST
from gmtctr.errors import InputError
from gmtctr.inspection import roles
from gmtctr.inspection.content import without_vectors
from gmtctr.inspection.leaks import outcome_strengths, relation_strengths, strengths
from gmtctr.inspection.negatives import context_of_the_item
from gmtctr.inspection.remarks import remarks
from gmtctr.inspection.repeats import delays_of_click_lines, find_echo, find_visit_echo
from gmtctr.inspection.windows import holds_all, propose_window
from gmtctr.io.chunks import in_chunks, occurrences
from gmtctr.io.reader import Reader
from gmtctr.io.table import Table

_SAMPLE = 100_000  # rows
# A placeholder has this share of the rows, this many rows, and this many times the next user's.
_DOMINANT_SHARE, _DOMINANT_ROWS, _DOMINANT_RATIO = 0.2, 50, 10
_CUT_OFF = 0.02  # the share of a held-out part's positives that may come too late for it
_LEAST = 30  # positives, whose delays show a window


class Mend(NamedTuple):
    data: DataSettings  # the settings without the fault
    notes: list[str]


def audited(reader: Reader, data: DataSettings) -> tuple[Dataset, pa.Table, EventIndex]:
    """As `build_dataset`. The data set has the mended settings, and a note on each mend."""
    decided = list[str]()
    while True:
        raw = read_log(reader, data)
        if column := unnamed_time(raw.table, data):
            data = _changed(data, time=column)
            decided.append(
                f"Took '{column}' for data.time, so that test rows come after training rows. "
                "To split at random instead, add data.split.random=true."
            )
            continue
        dataset, test_rows, index = build_dataset(reader, data, raw)
        mend = data.audit and (
            _placeholder(dataset)
            or _missing_windows(dataset)
            or early_label(dataset, raw.table)
            or _leaking_columns(dataset)
        )
        if not mend:
            notes = (*dataset.notes, *decided, *remarks(dataset))
            return replace(dataset, notes=notes), test_rows, index
        assert mend.data != data, mend.notes  # or else this would never end
        data = mend.data
        decided += mend.notes


def _changed(data: DataSettings, **changes: Any) -> DataSettings:
    return DataSettings.parse(dict(data) | changes, "data")


def _known(data: DataSettings, *names: str) -> str:
    return f"'data.known=[{','.join((*data.known, *names))}]'"


def _has_default_split(data: DataSettings) -> bool:
    return data.split == SplitSettings(fractions=data.split.fractions)


def unnamed_time(log: Table, data: DataSettings) -> str | None:
    """The column of times in a log that would be split at random, though nobody asked for that."""
    if data.time or not data.audit or not _has_default_split(data):
        return None
    times = roles.time_columns(without_vectors(log), data.time_format)
    if column := roles.find_time(log, times, data.roots):
        with suppress(InputError):
            roles.times_of(log, _changed(data, time=column))
            return column
    return None


def _placeholder(dataset: Dataset) -> Mend | None:
    """Does one ID stand for many people, who would then share a history and their purchases?"""
    data, users = dataset.settings, dataset.log.user
    if not data.user or data.is_known(data.user):
        return None
    counts = occurrences(users, users.max() + 2, users != NOBODY)
    second, top = np.argpartition(counts, -2)[-2:]
    least = max(_DOMINANT_SHARE * len(users), _DOMINANT_ROWS, _DOMINANT_RATIO * counts[second])
    if counts[top] < least or not counts[second]:
        return None
    raw = dataset.entities[USER].ids[top : top + 1]
    change: dict[str, Any] = {"anonymous": (*data.anonymous, *raw.to_pylist())}
    effect = "it is anonymous"
    # data.anonymous would also blank an item with that ID.
    if sum(entities.find(raw)[0] != NOBODY for entities in dataset.entities.values()) > 1:
        drop = data.drop | {data.user: (*data.drop.get(data.user, ()), *raw.to_pylist())}
        if not data.event or drop == data.drop:
            return None  # Its rows keep their own labels, so the figures hold.
        change, effect = {"drop": drop}, "its rows are left out"
    note = (
        f"The user '{raw[0]}' has {counts[top] / len(users):.0%} of the rows, as a placeholder "
        f"does. So {effect}. If it is one user, add {_known(data, data.user)}."
    )
    return Mend(_changed(data, **change), [note])


def _missing_windows(dataset: Dataset) -> Mend | None:
    """Would a part's latest rows count as negatives, only because their labels are yet to come?"""
    data, log, delays = dataset.settings, dataset.log, dict[int, np.ndarray]()
    if data.is_known("window"):
        return None
    for k, target in enumerate(data.all_targets):
        if target.label_time and not target.window and log.label_time is not None and not k:
            delays[k] = (log.label_time - log.time)[log.is_edge & (log.label == 1)]
        elif target.label_time and not target.window and log.target_time is not None:
            arrives = log.target_time[:, k - 1]
            delays[k] = (arrives - log.time)[log.is_edge & (arrives < LATEST)]
    span = np.ptp(log.time[log.part == VALID]) + 1 if delays and data.split.hold_out else np.inf
    shares = [
        np.minimum(waits / span, 1).mean() for waits in delays.values() if len(waits) >= _LEAST
    ]
    if max(shares, default=0) < _CUT_OFF:
        return None
    values, notes = data.model_dump(), []
    values["targets"] = [target.model_dump() for target in data.further_targets]
    for k, own in delays.items():
        fault = f"'{data.target_names[k]}' has no window, so recent rows would pass for negatives"
        if not holds_all(own, log.time):
            raise InputError(
                f"{fault}. Say for how long it may turn positive, as in data.window=1d. To count "
                f"a label that comes after its part as a negative, add {_known(data, 'window')}."
            )
        window, held = propose_window(own, log.time, 0.99)
        (values["targets"][k - 1] if k else values)["window"] = window
        notes.append(f"{fault}. It gets one of {window}: {held}.")
    return Mend(DataSettings.parse(values, "data"), notes)


def early_label(dataset: Dataset, table: Table) -> Mend | None:
    """Could each label have been known by the time that a later row reads it?"""
    data, log, name = dataset.settings, dataset.log, dataset.settings.label
    if not name or data.label_time or data.is_known(name):
        return None
    if not data.timed:
        if _has_default_split(data) and (echo := find_echo(log, log.label)):
            raise InputError(
                f"Rows of one {echo.of} share their '{name}', so a random split would test on "
                "copies of training rows. Give data.time, or one row for each impression. If they "
                f"are impressions of their own, add {_known(data, name)}."
            )
        return None
    if (delays := delays_of_click_lines(log)) is not None:
        fault = f"A positive '{name}' is a second line, after its impression"
        if data.threshold is not None or data.targets:
            raise InputError(
                f"{fault}, and would read that impression as history. Give the log as events, with "
                f"data.event. If each line is an impression, add {_known(data, name)}."
            )
        window = data.window or propose_window(delays, log.time, 0.99)[0]
        positive = LabelColumns.of(dataset).values[name].decode(table, name) == 1
        words = [pc.unique(table.take(r).text(name)).to_pylist() for r in (~positive, positive)]
        events = {"label": None, "event": name, "impression": words[0], "positive": words[1]}
        note = f"{fault}. So the log is read as events, with a window of {window}."
        return Mend(_changed(data, **events, window=window), [note])
    if data.window:
        return None
    if not (echo := find_echo(log, log.label, dataset.codecs.lag) or find_visit_echo(dataset)):
        return None
    fault = f"Rows of one user within seconds never both have '{name}', as on one page"
    if echo.foretold:
        fault = (
            f"Rows of one {echo.of} share their '{name}' ({echo.foretold:.0%} of repeats agree), "
            "as views share a later purchase"
        )
    remedy = f"If it is known at once, add {_known(data, name)}."
    if not (wait := holds_all(echo.spans, log.time)):
        raise InputError(
            f"{fault}. So later rows would read it before it came about. Say when that was, with "
            f"data.label_time=COLUMN or a data.window. {remedy}"
        )
    note = f"{fault}. So it counts as known only {wait} later (data.window). {remedy}"
    return Mend(_changed(data, window=wait), [note])


def _leaking_columns(dataset: Dataset) -> Mend | None:
    """Does a value hold the label of a row that reads it?"""
    data = dataset.settings
    for found in relation_strengths(dataset):
        if found.leak:
            name = found.field.name
            key = f"relations.{name}" if name in data.relations else name.partition(".")[0]
            raise InputError(
                f"The relation '{name}' {found.leak.replace('rows', 'pairs', 1)}, so the labels "
                f"seem to have made its edges. Give their exact times, as data.{key}.time. If they "
                f"came first, add {_known(data, name)}."
            )
    leaks = {
        s.field: s.leak for s in strengths(dataset) if s.leak and s.field.name != data.position
    }
    if context := [field for field in leaks if field.owner == "context" and data.labelled]:
        faults = "; ".join(f"'{field.name}' {leaks[field]}" for field in context)
        raise InputError(
            f"In data.context, {faults}. That cannot have been known before the label, so take it "
            f"out. If it really was, add {_known(data, *(field.name for field in context))}."
        )
    leaks |= {f: leak for f, leak in _early_outcomes(dataset) if not data.is_known(f.name)}
    for field, area in () if data.labelled else context_of_the_item(dataset):
        if not data.is_known(field.name):
            leaks[field] = f"follows the item, so it would give negatives away (AUC {area:.2f})"
    notes = [
        f"Left out {field.owner} column '{field.name}': it {leak}. "
        f"If it really is known in time, add {_known(data, field.name)}."
        for field, leak in leaks.items()
    ]
    return Mend(_without(dataset, list(leaks)), notes) if leaks else None


def _early_outcomes(dataset: Dataset) -> Iterator[tuple[Field, str]]:
    """Outcomes are read when the label arrives. That is too soon for those of a later purchase."""
    data, log = dataset.settings, dataset.log
    at_once = data.timed and not (data.label_time or data.window or data.event)
    columns = [*log.outcomes.categories.T, *log.outcomes.numbers.T]
    values = dict(
        zip((f for f in dataset.outcomes.fields if f.kind != "list"), columns, strict=True)
    )
    for target in range(len(data.target_names) if data.labelled else 0):
        for found in outcome_strengths(dataset, target):
            if not found.leak or (field := found.field).name not in data.outcomes:
                continue
            if target in data.timed_targets:
                yield field, f"{found.leak}, which comes about later"
            elif at_once and field in values and not data.is_known(data.target_names[target]):
                blank = np.median(values[field][:_SAMPLE])
                stated = in_chunks(np.not_equal, values[field], np.broadcast_to(blank, len(log)))
                if echo := find_echo(log, stated.view(np.int8), dataset.codecs.lag):
                    yield field, f"is shared by rows of one {echo.of}, as a later purchase is"


def _without(dataset: Dataset, gone: list[Field]) -> DataSettings:
    data, values = dataset.settings, dataset.settings.model_dump()

    def kept(owner: str, names: Any) -> list[str]:
        return [name for name in names if (owner, name) not in {(f.owner, f.name) for f in gone}]

    values |= {"context": kept("context", data.context), "outcomes": kept("outcome", data.outcomes)}
    read = {*values["context"], *values["outcomes"]}
    for role in dataset.entities:
        read |= set(features := kept(role, dataset.codecs.features.get(role, ())))
        if any(field.owner == role for field in gone):
            values[f"{role}s"]["features"] = features
    return DataSettings.parse(values, "data").without_kinds({field.name for field in gone} - read)
