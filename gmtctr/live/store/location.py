"""Which store a run uses: the one that events= names, its own journal, or its parent's."""

import logging
import os
import re
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from gmtctr.data.dataset import Dataset
from gmtctr.data.row_columns import columns_of
from gmtctr.errors import InputError, StoreError
from gmtctr.extras import needs_extra
from gmtctr.io.names import plain_name
from gmtctr.live.store.database import JOURNAL, Database, SqliteFile
from gmtctr.live.store.event_store import EventStore
from gmtctr.runs.manifest import MANIFEST
from gmtctr.storage import check_format, read_json, staged, write_json
from gmtctr.storage.mirror import is_copy, shown

log = logging.getLogger(__name__)

Address = str | os.PathLike[str]

FORMAT_VERSION = 1
POINTER = "store.json"  # in a run's folder, and no part of its manifest
_OWN = "journal"


def database_at(address: Address, run: Path | None = None) -> Database:
    """A new file is no more open than the `run`. No message repeats a URL, or its password."""
    text = os.fspath(address)
    if not re.search(r"^[a-z][\w+:]+:/|\bpassword\s*=", text, re.IGNORECASE):
        mode = (run / MANIFEST).stat().st_mode & 0o666 if run else 0
        return SqliteFile(Path(text).expanduser().resolve(), mode | 0o600)
    if re.search(r"://[^/@]*:.*@|password", text, re.IGNORECASE):
        raise InputError(
            "events= has a password, which others can read in a list of processes. Leave it out, "
            "and put it in PGPASSWORD or in ~/.pgpass."
        )
    if not (match := re.fullmatch(r"postgres(?:ql(?:\+psycopg)?)?://(.*)", text)):
        raise InputError(
            "events= takes the path of an SQLite file, or postgresql://USER@HOST:PORT/DATABASE."
        )
    with needs_extra("postgres", "A store in PostgreSQL"):
        from gmtctr.live.store.postgres import Postgres
    return Postgres(f"postgresql://{match[1]}")


def default_address(run: Path) -> tuple[Address, str | None]:
    """The store of a run that is given none; and the store that it should have, if that is gone."""
    journal = run / _OWN / JOURNAL
    if journal.exists() or not (run / POINTER).exists():
        return journal, None
    check_format(pointer := read_json(run / POINTER), FORMAT_VERSION, f"{run} names its store")
    if pointer["relative"] is None:
        return pointer["address"], None
    # The relative path comes first, so that a copy of the whole project uses its own store.
    found = filter(Path.exists, (run / pointer["relative"], Path(pointer["address"])))
    return (path, None) if (path := next(found, None)) else (journal, pointer["address"])


def open_store(
    events: Address | None, run: Path | None, dataset: Dataset | None, create: bool = False
) -> EventStore:
    """A store that `events` names must exist, unless it is to be made. A journal need not."""
    address, missing = default_address(run) if events is None and run else (events, None)
    if address is None:
        raise InputError("Add events=STORE, or run=RUN for that run's store.")
    if missing:
        log.warning(f"Warning: the store of {run}, {missing}, is gone. Give events= if it moved.")
    store = EventStore(database_at(address, run), _log_of(dataset) if dataset else None)
    if is_copy(Path(address)):  # the cache would lose them
        store.database.refusal = "A run in object storage holds no events. Add events=STORE."
    try:
        if not store.open(create and events is not None) and events is not None:
            raise InputError(
                f"There is no event store at {store.database.name}. Check the name: gmtctr serve "
                "and gmtctr update make a store, unless their run was trained on one."
            )
    except BaseException:
        store.close()
        raise
    return store


def hand_on(store: EventStore, parent: Path, child: Path) -> None:
    """Makes `store` the default of the run `child`.

    The parent's own journal moves out of its folder, which may be deleted before long. A link stays
    in its place, so that a server that has it open goes on.
    """
    database, journal = store.database, parent / _OWN
    place = database.path if isinstance(database, SqliteFile) else None
    if database.refusal:
        return  # It is read-only, so the child has all its events.
    with suppress(StoreError):
        store.open(create=True)
    if place == journal / JOURNAL:
        beside = parent.with_name(f"events-{uuid.uuid4().hex[:8]}")
        with suppress(OSError), store.writing():
            _point(parent, beside / JOURNAL)
            journal.rename(beside)
            place = beside / JOURNAL
            journal.symlink_to(Path("..", beside.name), True)
    if store.id:
        _point(child, place or database.name)
        store.note_run(shown(child.resolve()))


def _point(run: Path, address: Path | str) -> None:
    relative = os.path.relpath(address, run.resolve()) if isinstance(address, Path) else None
    with staged(run / POINTER) as draft:
        pointer = {"address": str(address), "relative": relative}
        write_json(draft, {"format_version": FORMAT_VERSION, **pointer})


def _log_of(dataset: Dataset) -> dict[str, Any]:
    data, columns = dataset.settings, columns_of(dataset.settings)
    named = {"user": columns.user, "item": columns.item, "time": columns.time, "event": data.event}
    named["event ID"] = data.event_id
    kind = "plain numbers" if dataset.clock and dataset.clock.is_ticks else "dates"
    return {f"{k} column": v and plain_name(v) for k, v in named.items()} | {"kind of time": kind}
