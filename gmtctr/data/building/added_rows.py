"""Joins the rows of data.added to those of the source files. An added row takes the place of a
row of the files that is the same event or entity."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gmtctr.data.added import KEY, WITHDRAWN, Holdings, event_hashes, files_of
from gmtctr.data.codecs.ids import read_training_ids
from gmtctr.data.dataset import Log
from gmtctr.data.pages import varies_in_page
from gmtctr.data.schema import ITEM, USER, DataSettings
from gmtctr.io.cells import TEXT, Cells, is_empty
from gmtctr.io.chunks import in_chunks, spans, taken, where_true
from gmtctr.io.names import plain_name
from gmtctr.io.reader import Reader
from gmtctr.io.settings import FileSettings
from gmtctr.io.table import Table


@dataclass(frozen=True)
class _Joined(Table):
    """Added rows hold a derived column itself, since they need not have come with its source."""

    parts: tuple[Table, ...] = ()

    def _derived(self, column: str) -> pa.Array:
        text = pa.concat_arrays([part.text(column) for part in self.parts])
        return text if self.picked is None else taken(text, self.picked)


def with_added(reader: Reader, table: Table, data: DataSettings, kind: str | None) -> Table:
    """The rows of the files, and then the added events, or the added rows of this `kind`."""
    if not (data.added and (files := files_of(Path(data.added), kind))):
        return table
    added = reader.read(files, FileSettings(path=""), [KEY])
    slots, headers = dict(table.slots), dict(table.headers)
    theirs = {slot: added.slots.get(name) for name, slot in slots.items()}
    if not kind:
        slot = slots.setdefault(plain_name(data.event_id), "event_id")
        theirs[slot] = added.slots[KEY]
        headers.setdefault(slot, data.event_id)

    def cells(slot: str, rows: int) -> Iterator[Cells]:
        for part, own in ((table, slot in table.slots.values() and slot), (added, theirs[slot])):
            sizes = (span.stop - span.start for span in spans(len(part)))
            yield from part.cells(own, rows) if own else (Cells([pa.nulls(size)]) for size in sizes)

    keys, start, origins = added.text(KEY), 0, list(table.origins)
    for origin in added.origins:  # a message names an added row by its ID
        names, start = _Names(keys[start : start + origin.rows]), start + origin.rows
        label = f"the added rows of '{kind}'" if kind else "the added events"
        origins.append(replace(origin, label=label, lines=names, added=True))  # type: ignore[arg-type]
    view = _view(table, added, theirs)
    return _Joined(
        table.connection, view, slots, headers, origins, table.derive, cells,
        fields=table.fields, objects=table.objects, parts=(table, added),
    )  # fmt: skip


@dataclass(frozen=True)
class _Names:
    keys: pa.Array

    def __getitem__(self, row: int) -> str:
        return repr(self.keys[row].as_py()[:60])


def _view(table: Table, added: Table, theirs: dict[str, str | None]) -> str:
    """Both tables under the slots of the first. A column of two types becomes text."""
    sql, name = table.connection, f"{table.name}_and_{added.name}"
    types = [
        dict(zip(r.columns, r.types, strict=True))
        for r in (sql.table(t.name) for t in (table, added))
    ]
    first, second = [], []
    for slot, other in theirs.items():
        both = slot in types[0] and other
        cast = "::VARCHAR" if both and types[0][slot] != types[1][str(other)] else ""
        first.append(f"{slot if slot in types[0] else 'NULL'}{cast} AS {slot}")
        second.append(f"{other or 'NULL'}{cast} AS {slot}")
    sql.execute(
        f"CREATE VIEW {name} AS SELECT {', '.join(first)} FROM {table.name} "
        f"UNION ALL SELECT {', '.join(second)} FROM {added.name}"
    )
    return name


def are_added(table: Table) -> np.ndarray:
    return table.positions >= sum(origin.rows for origin in table.origins if not origin.added)


def absent_targets(table: Table, data: DataSettings) -> dict[str, np.ndarray]:
    """By further target, the added events that came without it. They are in files of their own."""
    files = files_of(Path(data.added), None) if data.added else []
    held = [set(map(plain_name, pq.read_schema(file).names)) for file in files]
    found, sources = {}, [False] * (len(table.origins) - len(files))
    for target in data.all_targets[1:]:
        if target.label and any(lacks := [plain_name(target.label) not in own for own in held]):
            found[target.name] = np.array(sources + lacks)[table.origin_of(table.positions)]
    return found


def not_replaced(table: Table, ids: pa.Array, times: np.ndarray | None = None) -> np.ndarray:
    """Which rows of an entity table stay: all but the files' rows for an added ID and time."""
    if not (added := are_added(table)).any():
        return ~added
    if times is not None:
        ids = pc.binary_join_element_wise(pa.array(times).cast(TEXT), ids, pa.scalar(" ", TEXT))
    return added | ~pc.is_in(ids, ids.filter(added)).to_numpy(zero_copy_only=False)


def each_event_once(table: Table, data: DataSettings) -> tuple[Table, list[str]]:
    """Without the files' rows that were added too, or have been withdrawn; and notes."""
    if not data.added:
        return table, []
    added = are_added(table)
    notes = [f"Took in {added.sum():,} added events."] if added.any() else []
    if data.event_id not in table:
        return table, notes
    named, hashes = _hashes(table, data)
    withdrawn = pq.ParquetFile(Path(data.added, WITHDRAWN)).read()[0].to_numpy()
    gone = named & ~added & np.isin(hashes, np.r_[hashes[added], withdrawn])
    if gone.any():
        notes.append(f"Left out {gone.sum():,} rows of the files that were added or withdrawn.")
    return table.take(~gone), notes


def without_twins(
    table: Table, data: DataSettings, time: np.ndarray
) -> tuple[Table, np.ndarray, list[str]]:
    """Without the files' rows that have no ID, but the user, item, time and kind of an added event.

    Each event takes the place of one such row. Also returns the rows' times, and notes.
    """
    if not (data.added and data.roots and (added := are_added(table)).any()):
        return table, time, []
    near = where_true(time >= time[added].min())
    own, added = table.take(near), added[near]
    moment = pa.array(time[near]).cast(TEXT)
    if data.event:
        kind = pc.utf8_lower(own.text(data.event))
        moment = pc.binary_join_element_wise(moment, kind, pa.scalar(" ", TEXT))
    hashes = pd.Series(event_hashes(moment, *_ends(own, data)))
    events = hashes.map(hashes[added].value_counts()).fillna(0).to_numpy()
    # With one ID alone, many different events share a time.
    nameless = is_empty(own.text(data.event_id)) & (len(data.roots) == 2)
    twins = ~added & nameless
    twins[twins] = hashes[twins].groupby(hashes[twins]).cumcount().to_numpy() < events[twins]
    kept, notes = np.ones(len(table), bool), []
    kept[near[twins]] = False
    if twins.any():
        notes.append(
            f"Left out {twins.sum():,} rows of the files that have no '{data.event_id}', but the "
            "user, item and time of an added event."
        )
    if count := (~added & ~nameless & (events > 0)).sum():
        notes.append(
            f"Warning: {count:,} rows of the files have the user, item and time of an added event. "
            f"If they are those events, they count twice: give both the same '{data.event_id}'."
        )
    return table.take(kept), taken(time, kept), notes


def pages_by_user(page: np.ndarray, user: np.ndarray, column: str) -> tuple[np.ndarray, list[str]]:
    """A server does not check the pages of events, and a wrong one must not stop all retraining."""
    if not (shared := varies_in_page(page, user)).any():
        return page, []
    note = (
        f"Warning: with the added events, {shared.sum():,} rows are on pages that several users "
        f"share. Each user's rows there count as a page. '{column}' must name one request."
    )
    return np.unique(np.c_[page, user], axis=0, return_inverse=True)[1].ravel(), [note]


def holdings_of(table: Table, log: Log, lines: Table | None, data: DataSettings) -> Holdings:
    """`table` follows the log's order, and `lines` are the others of a log of events."""
    if not (data.timed and data.event_id in table):
        return Holdings()
    named, hashes = _hashes(table, data)
    rows = where_true(named & log.is_edge)
    hashes = taken(hashes, rows)
    if lines is not None and len(lines):
        named, more = _hashes(lines, data)
        hashes, rows = np.r_[hashes, more[named]], np.r_[rows, np.full(named.sum(), -1)]
    return Holdings.of(hashes, rows)


def _hashes(table: Table, data: DataSettings) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have an event ID, and the hash of each row."""
    text = table.text(data.event_id)  # not refused if it holds no IDs, since no setting names it
    ids = in_chunks(lambda part: pc.replace_substring_regex(part, r"^(-?\d+)\.0$", r"\1"), text)
    return ~is_empty(ids), event_hashes(ids, *_ends(table, data))


def _ends(table: Table, data: DataSettings) -> list[pa.Array]:
    return [
        read_training_ids(table, data.roots[role], data.anonymous)
        if role in data.roots
        else pa.repeat(pa.scalar("", TEXT), len(table))
        for role in (USER, ITEM)
    ]
