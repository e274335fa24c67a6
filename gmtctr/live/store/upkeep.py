"""Copies, exports and describes what a journal or a store holds."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from gmtctr.data.added import RELATION
from gmtctr.errors import InputError, suggest
from gmtctr.io.names import plain_name
from gmtctr.live.changes import Change
from gmtctr.live.reading import RowReader
from gmtctr.live.store.event_store import EventStore
from gmtctr.live.store.ledger import Added, Batch, Ledger, Row


def counts_of(ledger: Ledger) -> list[Any]:
    """For events and each other kind: its rows, their versions, and the first and last time."""
    cells = ledger.table.c
    if not ledger.head().last:
        return []
    standing = cells.withdrawn.is_(None) if "withdrawn" in cells else sa.true()
    count = sa.func.count()
    query = sa.select(
        cells.entity,
        count - sa.func.count(cells.replaces),
        count,
        sa.func.min(cells.time),
        sa.func.max(cells.time),
    )
    with ledger.database.transaction() as sql:
        found = sql.execute(query.where(standing).group_by(cells.entity)).all()
    return sorted(found, key=lambda line: line[0] or "")


def copy_changes(source: Ledger, store: EventStore, reader: RowReader) -> tuple[Added, list[str]]:
    """Copying again changes nothing. Also returns the cause for each row that was not copied."""
    last, counts, faults = source.head().last, Counter[str](), []

    def append(rows: list[Row]) -> None:
        batches = []
        for row, change in zip(rows, reader.read(rows), strict=True):
            if change:
                batches.append(_batch(row, change))
            else:
                faults.append(f"change {row.number}: this run cannot read it.")
        for result in store.append(batches, reader.read, copying=True).results:
            if isinstance(result, InputError):
                faults.append(str(result))
            else:
                counts.update(asdict(result))

    # Of an event, every version is copied, so that one that is sent again is known as a repeat.
    latest = _latest(source, last)
    for rows in source.rows(0, last):
        append([row for row in rows if not row.entity or latest[row.origin] == row.number])
    if isinstance(source, EventStore) and not faults:
        store.withdraw([row.event_id for row in source.withdrawn(last)])
        store.note_import(source)
    return Added(**counts), faults


def _batch(row: Row, change: Change) -> Batch:
    own = change._replace(key=row.event_id, given=row.cells)
    return Batch([own], lambda _: f"change {row.number}")


def exported(ledger: Ledger, kind: str | None, event_id: str) -> Iterator[pa.Table]:
    """The latest version of each event that stands, or of each row of this `kind`, as text."""
    last, kinds = ledger.head().last, [own for own, *_ in counts_of(ledger) if own]
    if kind is not None and kind not in kinds:
        if RELATION + kind not in kinds:
            raise InputError(f"kind: no row of '{kind}' was added. {suggest(kind, kinds)}")
        kind = RELATION + kind
    latest = _latest(ledger, last)

    def parts() -> Iterator[list[dict[str, Any]]]:
        for rows in ledger.rows(0, last):
            standing = (r for r in rows if r.entity == kind and not r.withdrawn)
            yield [
                row.cells | ({} if kind else {event_id: row.event_id})
                for row in standing
                if latest[row.origin] == row.number
            ]

    names = {plain_name(name): name for part in parts() for row in part for name in row}
    if not names:
        raise InputError(f"{ledger.database.name} holds no events.")
    for part in parts():
        rows = [{plain_name(name): _text(cell) for name, cell in row.items()} for row in part]
        cells = [pa.array([row.get(key) for row in rows], pa.string()) for key in names]
        yield pa.table(cells, list(names.values()))


def _latest(ledger: Ledger, last: int) -> dict[int, int]:
    """The number of the last version, by that of the first."""
    return {row.origin: row.number for rows in ledger.rows(0, last) for row in rows}


def _text(cell: str | float | list[str]) -> str:
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)
