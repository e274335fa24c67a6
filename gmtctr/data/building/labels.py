"""Gives the examples their labels, from columns or from events, and leaves out the open ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from gmtctr.data.arrays import FieldArrays
from gmtctr.data.building.added_rows import absent_targets
from gmtctr.data.building.examples import Examples, RawEvents, RawLog
from gmtctr.data.dataset import NOBODY, TRAIN, UNSCORED, Log, Relation
from gmtctr.data.labels.columns import LabelColumns
from gmtctr.data.labels.events import Shown, attributed, event_relations, pair_keys, read_requests
from gmtctr.data.labels.windows import (
    deadlines,
    hide_late_labels,
    note_late_labels,
    still_open,
    targets_as_known,
    without_nameless_rows,
    without_open_rows,
)
from gmtctr.data.lookup import positions_in
from gmtctr.data.schema import ITEM, USER, DataSettings
from gmtctr.data.times import LATEST, SECOND
from gmtctr.errors import InputError
from gmtctr.io.chunks import each_chunk, taken
from gmtctr.io.table import Table


@dataclass(frozen=True)
class Labelled:
    rows: Examples
    optional: dict[str, Any]  # the log's optional arrays of labels, by name
    columns: LabelColumns
    events: list[Relation]
    notes: list[str]
    deadline: np.ndarray | None = None  # of each row, in a log with late labels
    withheld: np.ndarray | None = None  # as in `Labels`

    @property
    def late(self) -> np.ndarray:
        """Rows whose label or outcomes arrive after their deadline. With a window, none do."""
        if self.deadline is None or (label_time := self.optional.get("label_time")) is None:
            return np.broadcast_to(False, len(self.rows.time))
        return (self.deadline <= label_time) & (label_time < LATEST)


def label_examples(
    raw: RawLog, rows: Examples, ids: Mapping[str, pa.Array], data: DataSettings
) -> Labelled:
    columns = LabelColumns.fit(raw.table, data, raw.clock)
    if not data.labelled:
        return Labelled(rows, {}, columns, [], [])
    part, events, notes, optional = rows.part, [], list[str](), dict[str, Any]()
    if raw.events:
        request = taken(read_requests(raw.table, data.page), rows.source) if data.page else None
        shown = Shown(rows.user, rows.item, rows.time, request)
        events = _event_relations(raw.events, ids, shown, data)
        if any(edges.request is not None for edges in events):
            optional["request"] = request
        labels = attributed(shown, events, data)
        part, notes = without_nameless_rows(part, (rows.user == NOBODY) | (rows.item == NOBODY))
    else:
        table = raw.table.take(rows.source)
        labels = columns.read(table, rows.time, absent_targets(table, data))
    if data.window or data.label_time or data.event:
        page = taken(raw.optional["page"], rows.source) if data.page else None
        is_open = still_open(data.all_targets[0], rows.time, page, deadlines(part, rows.as_of))
        part, remarks = without_open_rows(part, is_open, data)
        notes += remarks
    if not data.window and data.outcome_columns and "label_time" in labels.arrays:
        notes.append(
            "With no data.window, later rows read a negative's outcomes only if it has a label "
            "time. Otherwise they could tell it from a positive that is yet to arrive."
        )
    optional |= labels.arrays
    rows = replace(rows, label=optional.pop("label"), part=part)
    deadline = deadlines(part, rows.as_of) if data.has_late_labels else None
    return Labelled(
        rows, optional, columns, events, labels.notes + notes, deadline, labels.withheld
    )


def least_lag(raw: RawLog, data: DataSettings) -> int:
    """A label with no time of its own takes a second to arrive. Whole seconds see to that alone."""
    dated = data.label_time or data.window or data.event or data.is_known(data.target_names[0])
    if dated or not (data.audit and data.timed and raw.clock) or raw.clock.is_ticks:
        return 0
    return (SECOND - 1) * any(each_chunk(lambda time: (time % SECOND).any(), raw.time))


def as_known_in_time(
    log: Log, table: Table, labelled: Labelled, in_time: FieldArrays, data: DataSettings
) -> tuple[Log, Table, list[str]]:
    """The log with each part's labels as that part may know them, its table, and notes.

    `in_time` are the outcomes without those of the late rows.
    """
    late, notes = labelled.late, list[str]()
    if labelled.deadline is not None and log.targets is not None:
        log = replace(log, targets=targets_as_known(log, late, labelled.deadline, data))
    if log.targets is not None:
        notes += _check_targets(log.label, log.targets, log.part, late, data)
        if labelled.withheld is not None:
            _refuse_undated_targets(table, log.targets, labelled.withheld, data)
    if late.any():
        if not log.label.any(where=(log.part == TRAIN) & ~late):
            raise InputError(
                f"No training row had turned positive in '{data.target_names[0]}' when validation "
                "starts. Check the labels' times, or give a longer log."
            )
        notes += note_late_labels(log, late)
        log, source = hide_late_labels(log, late, in_time)
        table = table.take(source)
    if data.event:  # whose relations hold those times
        log = replace(log, target_time=None)
    return log, table, notes


def _event_relations(
    events: RawEvents, ids: Mapping[str, pa.Array], shown: Shown, data: DataSettings
) -> list[Relation]:
    """A kind of event labels its request alone if most of its lines name one that showed the item.

    Other lines may have a request of their own, such as that of the product's page.
    """
    user, item = (positions_in(events.ids[role], ids[role]) for role in (USER, ITEM))
    request, of_requests = read_requests(events.table, data.page), []
    if data.audit and request.any():
        met = np.isin(pair_keys(user, item, request), pair_keys(*shown[:2], shown.request))
        named = ((kind, (events.kind == k) & (request != 0)) for k, kind in enumerate(events.kinds))
        of_requests = [kind for kind, lines in named if 2 * met[lines].sum() > lines.sum()]
    ends = user, item, events.time, request
    return event_relations(events.kinds, events.kind, ends, of_requests)


def _refuse_undated_targets(
    table: Table, targets: np.ndarray, withheld: np.ndarray, data: DataSettings
) -> None:
    """A target that arrives with the label cannot be 1 in a negative that never arrives.

    It is 0 in a pending positive, so training could tell that row from such a negative.
    """
    for number, target in enumerate(data.all_targets[1:], start=1):
        if number in data.timed_targets:
            continue
        if (undated := withheld & (targets[:, number - 1] == 1)).any():
            table.refuse(
                undated,
                target.label or target.name,
                f"but '{data.label}' is negative there and has no time, so nothing says when "
                f"'{target.name}' became known. Give data.window, or give that target its own "
                "label_time or window.",
            )


def _check_targets(
    label: np.ndarray, targets: np.ndarray, part: np.ndarray, late: np.ndarray, data: DataSettings
) -> list[str]:
    """Refuses a further target that cannot be learnt, and notes rows that contradict `given`."""
    columns, notes, train = [label, *targets.T], [], (part == TRAIN) & ~late
    for number, target in enumerate(data.further_targets, start=1):
        classes = [n for n in (0, 1) if (columns[number] == n).any(where=train)]
        if not classes:
            raise InputError(
                f"The window of '{target.name}' is still open in every training row when "
                "validation starts. Give it a shorter window, or a split by time."
            )
        if len(classes) == 1:
            raise InputError(
                f"The target '{target.name}' is {classes[0]} in every training row. Check its "
                "column and threshold, or take it out of data.targets."
            )
        if (given := data.given_targets[number]) is not None:
            alone = (columns[number] == 1) & (columns[given] == 0) & (part != UNSCORED)
            if alone.any():
                notes.append(
                    f"Warning: {alone.sum():,} rows have '{target.name}' without '{target.given}', "
                    "which it is given. Its score can never exceed the other's."
                )
    return notes
