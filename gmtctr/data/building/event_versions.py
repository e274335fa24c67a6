"""Makes one row of each event that the source files and the added events both have."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gmtctr.data.added import EventIndex, Intake
from gmtctr.data.building.added_rows import JoinedTable, absent_targets, are_added
from gmtctr.data.codecs.fields import fit_field
from gmtctr.data.codecs.ids import read_training_ids
from gmtctr.data.codecs.numbers import NumberCodec
from gmtctr.data.codecs.times import TimeCodec
from gmtctr.data.dataset import Log
from gmtctr.data.identity import (
    LONGEST_KEY,
    feedback_parts,
    highest,
    identities,
    stored_key,
    text_hashes,
)
from gmtctr.data.labels.columns import LabelColumns
from gmtctr.data.labels.events import line_kinds
from gmtctr.data.pages import varies_in_page
from gmtctr.data.rows import Rows, decode_feedback
from gmtctr.data.schema import ITEM, USER, DataSettings
from gmtctr.io.cells import TEXT, blank_text, is_empty
from gmtctr.io.chunks import in_chunks, taken, where_true
from gmtctr.io.names import plain_name
from gmtctr.io.table import Table


def each_event_once(
    table: Table, time: np.ndarray, clock: TimeCodec, data: DataSettings
) -> tuple[Table, np.ndarray, list[str]]:
    """The table with the versions of each event merged, and without withdrawn events.

    Also returns the times of its rows, and notes.
    """
    notes, withdrawn = [], Intake.load(data.added).withdrawn
    if len(withdrawn) and data.event_id in table:
        named, names = _names(table, data)
        if (gone := named & np.isin(identities(names, line_kinds(table, data)), withdrawn)).any():
            notes.append(f"Left out {gone.sum():,} rows of the files that were withdrawn.")
            table, time = table.take(~gone), taken(time, ~gone)
    if not isinstance(table, JoinedTable):
        return table, time, notes
    near = where_true(np.isin(time, time[are_added(table)]))
    event, remarks = _events(table.take(near), time[near], data)
    order, merges = table.take(near).versions()
    # From here on: the rows of the events that have several, by event and then in their order.
    at = np.flatnonzero(np.bincount(event)[event] > 1)
    at = at[np.lexsort((order[at], event[at]))]
    rows, event, merges = near[at], np.unique(event[at], return_inverse=True)[1], merges[at]
    kept = np.ones(len(table), bool)
    kept[rows[np.diff(event, append=-1) == 0]] = False
    merging = np.arange(len(rows)) >= _last_replacement(event, merges)
    merging &= is_empty(line_kinds(table.take(rows), data))
    if merging.any():
        sources = _feedback_sources(table, rows[merging], event[merging], time, clock, data)
        table = replace(table, sources=sources)
    notes.append(f"Took in {(are_added(table) & kept).sum():,} added events.")
    return table.take(kept), taken(time, kept), notes + remarks


def _last_replacement(event: np.ndarray, merges: np.ndarray) -> np.ndarray:
    """For each version, the place of the last one of its event that does not merge; or 0."""
    last = np.zeros(len(event), np.int64)
    np.maximum.at(last, event[~merges], np.flatnonzero(~merges))
    return last[event]


def _events(table: Table, time: np.ndarray, data: DataSettings) -> tuple[np.ndarray, list[str]]:
    """A number for each row, which the versions of an event share; and notes.

    A row of the files that has no ID is taken for an added event with its user, item, kind and
    time. Each event takes one such row at most.
    """
    (named, names), kinds, added = _names(table, data), line_kinds(table, data), are_added(table)
    identity = np.where(named, identities(names, kinds), np.arange(len(table)))
    rows = pd.DataFrame({"identity": identity, "time": time})
    rows["event"] = rows.groupby(["identity", "time"]).ngroup()
    rows["moment"] = text_hashes(*_ends(table, data), kinds, pa.array(time).cast(TEXT))
    # With one column of IDs alone, many different events share a time.
    sides = rows[~named & (len(data.roots) == 2)], rows[added].drop_duplicates("event")
    nameless, events = (side.assign(turn=side.groupby("moment").cumcount()) for side in sides)
    twins = nameless.reset_index().merge(events, on=["moment", "turn"])
    event, notes = rows["event"].to_numpy(copy=True), []
    event[twins["index"]] = twins["event_y"]
    if len(twins):
        notes.append(
            f"Took {len(twins):,} rows of the files that have no '{data.event_id}' for the added "
            "events with the same user, item and time."
        )
    others = ~np.isin(event, event[added]) & (named | (len(data.roots) == 1))
    if count := (others & rows["moment"].isin(events["moment"]) & bool(data.roots)).sum():
        notes.append(
            f"Warning: {count:,} rows of the files have the user, item and time of an added event. "
            f"If they are those events, they count twice: give both the same '{data.event_id}'."
        )
    is_added = np.isin(event, event[added])  # rows of the files do not merge with each other
    return np.where(is_added, event, len(event) + np.arange(len(event))), notes


def _feedback_sources(
    table: Table,
    rows: np.ndarray,
    event: np.ndarray,
    time: np.ndarray,
    clock: TimeCodec,
    data: DataSettings,
) -> dict[str, np.ndarray]:
    """`JoinedTable.sources`, so that the last of each event's `rows` has the feedback of all."""
    shown, versions = table.take(is_empty(line_kinds(table, data))), table.take(rows)
    columns, earlier = LabelColumns.fit(shown, data, clock), Intake.load(data.added).codecs
    absent = absent_targets(versions, data)
    labels = None if data.event else columns.read(versions, time[rows], absent)
    outcomes = {
        name: fit_field(shown, name, data, True, earlier.get("outcome", {}).get(name))
        for name in data.outcome_columns
    }
    decoded = {name: codec.decode(versions, name) for name, codec in outcomes.items()}
    numbers = {t.label: columns.values[t.name].numbers for t in data.all_targets if t.label}
    if data.weight:
        numbers[data.weight] = NumberCodec.fit(shown, data.weight, data.decimal)[0]
    feedback = Rows(None, decode_feedback(versions, data, labels, decoded, numbers))
    positions, sources = versions.positions, dict[str, np.ndarray]()
    last = positions[np.diff(event, append=-1) != 0]
    for part in feedback_parts(feedback, data):
        if (last != (chosen := positions[highest(part.ranks, event)])).any():
            source = np.arange(sum(origin.rows for origin in table.origins))
            source[last] = chosen
            sources |= dict.fromkeys(map(plain_name, part.given), source)
    return sources


def pages_by_user(page: np.ndarray, user: np.ndarray, column: str) -> tuple[np.ndarray, list[str]]:
    """A server does not check the pages of events, and a wrong one must not stop all retraining."""
    if not (shared := varies_in_page(page, user)).any():
        return page, []
    note = (
        f"Warning: with the added events, {shared.sum():,} rows are on pages that several users "
        f"share. Each user's rows there count as a page. '{column}' must name one request."
    )
    return np.unique(np.c_[page, user], axis=0, return_inverse=True)[1].ravel(), [note]


def index_events(table: Table, log: Log, lines: Table | None, data: DataSettings) -> EventIndex:
    """`table` follows the log's order, and `lines` are the others of a log of events."""
    if not (data.timed and data.event_id in table):
        return EventIndex()
    named, names = _names(table, data)
    rows = where_true(named & log.is_edge)
    hashes = taken(names, rows)
    if lines is not None and len(lines):
        named, names = _names(lines, data)
        hashes = np.r_[hashes, identities(names, line_kinds(lines, data))[named]]
        rows = np.r_[rows, np.full(named.sum(), -1)]
    return EventIndex.of(hashes, rows)


def _names(table: Table, data: DataSettings) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have an event ID, and the hash of each row's ID, user and item."""
    text = table.text(data.event_id)  # not refused if it holds no IDs, since no setting names it
    ids = in_chunks(_keys, text)
    return ~is_empty(ids), text_hashes(ids, *_ends(table, data))


def _keys(ids: pa.Array) -> pa.Array:
    """The IDs as a store spells them."""
    if (pc.max(pc.binary_length(ids)).as_py() or 0) > LONGEST_KEY:
        ids = pa.array(map(stored_key, ids.to_pylist()), TEXT)
    return pc.replace_substring_regex(ids, r"^(-?\d+)\.0$", r"\1")


def _ends(table: Table, data: DataSettings) -> list[pa.Array]:
    return [
        read_training_ids(table, data.roots[role], data.anonymous)
        if role in data.roots
        else blank_text(len(table))
        for role in (USER, ITEM)
    ]
