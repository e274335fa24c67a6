"""Describes, exports, withdraws and prunes what a store holds. None of it needs a run's codecs."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from gmtctr.data.added import Intake
from gmtctr.data.content.text_model import VECTORS
from gmtctr.data.identity import stored_key
from gmtctr.data.schema import RELATION
from gmtctr.errors import InputError, suggest
from gmtctr.io.names import by_plain_name, plain_name
from gmtctr.live.store.event_store import EventStore
from gmtctr.live.store.tables import ABOUT, AT_ONCE, CHANGES, WITHDRAWAL, Change

_COUNTED_AT_ONCE = 500_000  # changes, so that no statement takes long
_CELLS = CHANGES.c


def counts_of(store: EventStore) -> list[tuple[Any, ...]]:
    """For events and each other kind: its rows, their versions, and the first and last time."""
    count, found = sa.func.count(), defaultdict[str, list[Any]](list)
    figures = count - sa.func.count(_CELLS.replaces), count
    query = sa.select(_CELLS.entity, *figures, sa.func.min(_CELLS.time), sa.func.max(_CELLS.time))
    query = query.where(_CELLS.withdrawn.is_(None)).group_by(_CELLS.entity)
    for start in range(1, store.head().last + 1, _COUNTED_AT_ONCE):
        with store.database.transaction() as sql:
            span = _CELLS.number.between(start, start + _COUNTED_AT_ONCE - 1)
            for kind, *part in sql.execute(query.where(span)):
                found[kind or ""].append(part)
    totals = ((kind, *zip(*parts, strict=True)) for kind, parts in sorted(found.items()))
    return [
        (kind, sum(rows), sum(versions), *((None, None) if kind else (min(first), max(last))))
        for kind, rows, versions, first, last in totals
    ]


def exported(store: EventStore, kind: str | None) -> Iterator[pa.Table]:
    """Each event that stands, or the latest version of each row of this `kind`, as text."""
    last, kinds = store.head().last, [name for name, *_ in counts_of(store) if name]
    if kind is not None and kind not in kinds:
        if RELATION + kind not in kinds:
            raise InputError(f"kind: no row of '{kind}' was added. {suggest(kind, kinds)}")
        kind = RELATION + kind
    latest = {change.first: change.number for part in store.changes(0, last) for change in part}

    def parts() -> Iterator[list[dict[str, Any]]]:
        event_id = store.log.get("event ID column", "event_id")
        for changes in store.changes(0, last):
            yield [
                json.loads(c.given) | ({} if kind else {event_id: c.key})
                for c in changes
                if c.entity == kind and not c.withdrawn and latest[c.first] == c.number
            ]

    names = {plain_name(name): name for part in parts() for row in part for name in row}
    names.pop(plain_name(VECTORS), None)
    if not names:
        raise InputError(f"{store.database.name} holds no events.")
    for part in parts():
        rows = [{plain_name(name): _text(cell) for name, cell in row.items()} for row in part]
        cells = [pa.array([row.get(key) for row in rows], pa.string()) for key in names]
        yield pa.table(cells, list(names.values()))


def _text(cell: str | float | list[str]) -> str:
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)


def withdraw(
    store: EventStore, events: Sequence[tuple[str, Mapping[str, Any]]], missing_ok: bool = False
) -> tuple[int, int]:
    """Withdraw all these events or none. Returns how many were, and how many had been before.

    Each is a key and some cells, such as its user and item. Without cells, it stands for all the
    events that share the key.
    """
    events = [(stored_key(key), cells) for key, cells in events]
    with store.writing() as (sql, head):
        stored = defaultdict[str | None, list[Change]](list)
        for change in store.versions(sql, {key for key, _ in events}, every=True):
            stored[change.key] += [] if change.entity else [change]
        chosen: dict[int, Change] = {}
        for key, cells in events:
            firsts = {c.first for c in stored[key] if _has_cells(c, cells)}
            if not (firsts or missing_ok):
                raise InputError(
                    f"{store.database.name} has no event {key[:60]!r}, so none was withdrawn. "
                    "It was never added, or it has been pruned."
                )
            chosen |= {c.number: c for c in stored[key] if c.first in firsts}
        if standing := [number for number, change in chosen.items() if not change.withdrawn]:
            mark = CHANGES.update().values(withdrawn=store.mark(sql, head, WITHDRAWAL, [None]))
            for start in range(0, len(standing), AT_ONCE):
                sql.execute(mark.where(_CELLS.number.in_(standing[start : start + AT_ONCE])))
    count = len({chosen[number].first for number in standing})
    return count, len({change.first for change in chosen.values()}) - count


def _has_cells(change: Change, cells: Mapping[str, Any]) -> bool:
    given = by_plain_name(json.loads(change.given)) if cells else {}
    return all(
        str(given.get(name, cell)).removesuffix(".0") == str(cell).removesuffix(".0")
        for name, cell in cells.items()
    )


def prune(store: EventStore, intake: Intake) -> int:
    """Delete the rows that a run has taken in, and return their count.

    An event stays whole if it has changed since. So does one that was withdrawn or corrected, since
    a retry must not bring back what it was.
    """
    last, kept, newest = store.head().last, set(), None
    for changes in store.changes(0, last):
        for change, is_held in zip(changes, intake.has([c.stamp for c in changes]), strict=True):
            newest = change if is_held else newest
            if not is_held or change.withdrawn or change.corrected:
                kept.add(change.first)
    if not newest:
        return 0
    with store.writing() as (sql, _):
        marks = {"pruned": newest.number, "pruned_stamp": newest.stamp}
        sql.execute(ABOUT.update().where(ABOUT.c.pruned < newest.number), marks)
    return delete(store, newest.number, lambda part: np.array([c.first not in kept for c in part]))


def delete(store: EventStore, last: int, doomed: Callable[[list[Change]], np.ndarray]) -> int:
    """Delete the changes up to `last` that `doomed` picks. Other writers take turns between."""
    count = 0
    for changes in store.changes(0, last):
        numbers = np.array([change.number for change in changes])[doomed(changes)].tolist()
        for start in range(0, len(numbers), size := AT_ONCE // 4):
            with store.writing() as (sql, _):
                chosen = _CELLS.number.in_(numbers[start : start + size])
                count += sql.execute(CHANGES.delete().where(chosen)).rowcount
    return count
