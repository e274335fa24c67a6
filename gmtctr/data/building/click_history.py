"""Reads data.history as a timed relation from users to items, which repeats no click of the log."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gmtctr.data.building.leaving_out import without_forgotten
from gmtctr.data.building.side_tables import RawRelation, find_column, find_times
from gmtctr.data.codecs.ids import read_training_ids
from gmtctr.data.codecs.times import TimeCodec
from gmtctr.data.dataset import Log, Relation, among_pairs
from gmtctr.data.lookup import compacted, paired
from gmtctr.data.schema import HISTORY, ITEM, USER, DataSettings
from gmtctr.data.times import SECOND
from gmtctr.errors import InputError
from gmtctr.io.chunks import where_true
from gmtctr.io.query import read_queried
from gmtctr.io.reader import Reader, find_files

_UNITS = (86_400 * SECOND, 3600 * SECOND, 60 * SECOND, SECOND, 1000, 1)
_CLICK_DELAY = 3600 * SECOND  # from an impression to the latest time that its click may be given
_SPAN = 50  # clicks, at least, in each of the spans in which the log is compared with the history


def read_history(
    reader: Reader, data: DataSettings, clock: TimeCodec | None
) -> tuple[list[RawRelation], list[str]]:
    """The history as its files give it, if there is one, and notes."""
    if not (settings := data.history):
        return [], []
    files, ends = find_files(settings.path, data.root), []
    given = [column for column in (settings.user, settings.item, settings.time) if column]
    table, notes = read_queried(reader, [files], settings, given, "data.history")
    for role, logged in data.roots.items():
        column = getattr(settings, role) or find_column(table, [logged, role, f"{role}_id"])
        if not column:
            raise InputError(
                f"{table.label} has no column '{logged}'. Name its own as data.history.{role}."
            )
        table, counts = without_forgotten(table, [column] * (role == USER), data)
        notes += counts
        ends.append(compacted(read_training_ids(table, column, data.anonymous)))
    time = find_times(table, settings.time, data, clock)
    return [RawRelation(HISTORY, (USER, ITEM), None, (ends[0], ends[1]), time)], notes + table.notes


def apart_from_log(history: Relation, log: Log, data: DataSettings) -> tuple[Relation, list[str]]:
    """The history with a time for each click, and without the log's own clicks; and notes."""
    clicks = where_true(log.label == 1)
    shared = among_pairs(log.user[clicks], log.item[clicks], history.source, history.target) >= 0
    if history.time is None:
        spans = np.array_split(shared, np.clip(len(shared) // _SPAN, 1, 10))
        if max(span.mean() for span in spans) > 0.5:
            raise InputError(
                f"data.history holds {shared.sum():,} of the log's own {len(shared):,} clicks, so "
                "rows would see their labels. Take those out, or give times to both files."
            )
        before = log.time[0] - 1 if data.timed else -1
        return replace(history, time=np.full(len(history.source), before)), []

    # A click whose time is rounded down, as to its day, is known only when that unit has passed.
    unit = next(unit for unit in _UNITS if not (history.time % unit).any())
    time, clicks = history.time + (unit - 1) * (log.time % unit).any(), clicks[shared]
    logged = [log.time, *([] if log.label_time is None else [log.label_time])]
    pairs = np.tile(paired(log.user[clicks], log.item[clicks]), len(logged))
    theirs = pd.DataFrame({"pair": pairs, "time": np.concatenate([t[clicks] for t in logged])})
    ours = pd.DataFrame({"pair": paired(history.source, history.target), "time": time})
    matched = pd.merge_asof(
        ours.assign(row=ours.index).sort_values("time"),
        theirs.assign(repeats=1).sort_values("time"),
        on="time",
        by="pair",
        tolerance=max(unit, _CLICK_DELAY),
    )
    kept = np.sort(matched.row[matched.repeats.isna()])
    source, target, repeats = history.source[kept], history.target[kept], len(time) - len(kept)
    notes = [f"data.history: left out {repeats:,} clicks that the log has too."] * bool(repeats)
    return replace(history, source=source, target=target, time=time[kept]), notes
