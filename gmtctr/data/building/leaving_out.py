"""Leaves out the rows of forgotten users, and those that are too old or are misdated."""

from collections.abc import Sequence
from time import time_ns

import numpy as np

from gmtctr.data.codecs.ids import read_training_ids
from gmtctr.data.codecs.time_checks import stray_times
from gmtctr.data.codecs.times import TimeCodec
from gmtctr.data.identity import are_forgotten
from gmtctr.data.schema import DataSettings
from gmtctr.data.times import parse_duration
from gmtctr.io.chunks import taken
from gmtctr.io.table import Table


def without_forgotten(
    table: Table, columns: Sequence[str], data: DataSettings
) -> tuple[Table, list[str]]:
    """The rows that have no forgotten user in these columns, and a count of the others."""
    if not (columns and data.forgotten):
        return table, []
    users = (read_training_ids(table, column, data.anonymous) for column in columns)
    gone = np.any([are_forgotten(ids, data.forgotten) for ids in users], axis=0)
    note = f"{table.label}: left out {gone.sum():,} rows of forgotten users."
    return table.take(~gone), [note] if gone.any() else []


def without_old_or_misdated(
    table: Table, time: np.ndarray, clock: TimeCodec, data: DataSettings
) -> tuple[Table, np.ndarray, list[str]]:
    """The rows that are left, their times, and notes.

    A row is misdated if it lies in the future, and far from the others. It would pass for the
    newest row: it would close every window, and make all history look old.
    """
    assert data.time
    early, late = stray_times(time)
    gone, notes = late & (time > time_ns() // 1000) & (not clock.is_ticks), []

    def example(rows: np.ndarray) -> str:
        first = table.take(np.array([np.argmax(rows)]))
        return f"such as '{first.text(str(data.time))[0].as_py()}' at {first.where(0)}"

    if gone.any():
        notes.append(f"Warning: left out {gone.sum():,} rows dated in the future, {example(gone)}.")
    if data.max_age:
        old = time <= time.max(where=~gone, initial=time.min()) - parse_duration(data.max_age)
        notes.append(f"Left out {old.sum():,} rows that are {data.max_age} older than the newest.")
        gone |= old
    if (stray := (early | late) & ~gone).any():
        notes.append(
            f"Warning: {stray.sum():,} of {len(time):,} times lie far from the others, "
            f"{example(stray)}. They distort the ages of edges, and rows with no time are scored "
            "after the latest. Mend them, or leave them out with data.drop."
        )
    return table.take(~gone), taken(time, ~gone), notes
