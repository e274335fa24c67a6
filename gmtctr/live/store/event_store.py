"""Numbered changes, which threads, processes and machines share."""

import json
import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from secrets import randbits
from typing import Any, NamedTuple, Self

import sqlalchemy as sa

from gmtctr.data.added import first_stamp
from gmtctr.errors import InputError, StoreError
from gmtctr.live.store.database import Database, SqliteFile
from gmtctr.live.store.tables import (
    ABOUT,
    AT_ONCE,
    CHANGES,
    FORGOTTEN,
    FORMAT_VERSION,
    RUNS,
    Change,
    create_or_upgrade,
    insert,
    stored_format,
)

_PART, _PARTS = 2000, 32  # changes in a part, unless that makes more than so many parts
LONG_WRITE = 20_000  # keys, from which a write holds no lock while it inserts
_LONG_WRITER = 0x676D74637473  # names the lock by which those take turns in PostgreSQL

# Building a statement takes longer than running it, so those of each request are built once.
_CELLS, _NOTE = CHANGES.c, ABOUT.update()
_HEAD = sa.select(ABOUT.c.id, ABOUT.c.last, ABOUT.c.stamp, ABOUT.c.withdrawn)
# A writer holds this row until it has committed. So numbers become visible in order, and no two
# writers both find an event new.
_LOCK = _HEAD.with_for_update()
_STAMP = sa.func.coalesce(_CELLS.stamp, _CELLS.number + sa.bindparam("start", type_=sa.BigInteger))
_SELECT = sa.select(*(_STAMP if cell.name == "stamp" else cell for cell in _CELLS))
_ORDERED = _SELECT.order_by(_CELLS.number)
_BETWEEN = _ORDERED.where(_CELLS.number.between(sa.bindparam("first"), sa.bindparam("last")))
_REMOVALS = _SELECT.where(_CELLS.withdrawn.is_not(None), _CELLS.withdrawn <= sa.bindparam("last"))
_FORGOTTEN = _REMOVALS.where(_CELLS.entity == FORGOTTEN)
_KEYED = _CELLS.key.in_(sa.bindparam("keys", expanding=True))
_VERSIONS = _ORDERED.where(_KEYED)
_NEWEST = sa.select(sa.func.max(_CELLS.number)).where(_KEYED)
_LATEST = _ORDERED.where(
    _CELLS.number.in_(_NEWEST.group_by(sa.func.coalesce(_CELLS.replaces, _CELLS.number)))
)


class StoreHead(NamedTuple):
    """The state of a store after a whole write."""

    last: int = 0  # the number of the last change
    stamp: int = 0  # and its stamp
    withdrawn: int = 0  # the number of the last withdrawal, or of the last user to be forgotten


# From the stored versions of some keys, the forgotten users and the first free number, to changes.
Planner = Callable[[list[Change], list[int], int], list[Change]]


class EventStore:
    """Keeps added rows as they were given. Each run decodes them with its own codecs.

    A store that does not exist is empty, and the first write makes it. `log` is what all runs that
    share a store must agree on.
    """

    def __init__(self, database: Database, log: Mapping[str, Any] | None = None) -> None:
        self.database, self.log, self.id = database, dict(log or {}), ""
        self._forgotten: tuple[int, list[int]] = 0, []  # as of the withdrawal with this number

    def close(self) -> None:
        self.database.close()

    def open(self, create: bool = False) -> bool:
        """Whether the store exists. One of an earlier format is upgraded."""
        if self.id:
            return True
        version, database = None, self.database
        if database.exists():
            with database.transaction() as sql:
                version = stored_format(sql, database)
        if version is None and not create:
            return False
        if version != FORMAT_VERSION:
            if version is not None and isinstance(database, SqliteFile) and database.is_read_only():
                self.database = database.in_memory()
                database.close()
            create_or_upgrade(self.database)
        if self.database is not database:
            self.database.refusal = f"Cannot write {database.name}. Give another events=."
        self._agree_on_log(about := self.about())
        self.id = about.id
        return True

    def about(self) -> sa.Row[Any]:
        with self.database.transaction() as sql:
            return sql.execute(sa.select(ABOUT)).one()

    def head(self) -> StoreHead:
        if not self.open():
            return StoreHead()
        with self.database.transaction() as sql:
            return self._head(sql, _HEAD)

    def has(self, number: int, stamp: int) -> bool:
        """Whether this change was made here. If so, all before it were too.

        It may not have been, if the store is a standby that lagged, or a backup.
        """
        if not (number and self.open()):
            return not number
        stamps = [change.stamp for part in self.changes(number - 1, number) for change in part]
        if not stamps and (about := self.about()).pruned == number:
            stamps = [about.pruned_stamp]
        return stamps == [stamp]

    def changes(self, after: int, last: int) -> Iterator[list[Change]]:
        """The changes with these numbers, in parts.

        A process keeps its peak of memory, so parts are small. They are also few, since each may
        make a live graph sort its late events again.
        """
        size = min(max(_PART, (last - after) // _PARTS), 100 * _PART)
        for start in range(after, last, size):
            with self.database.transaction() as sql:
                found = self._select(sql, _BETWEEN, first=start + 1, last=min(start + size, last))
            if found:
                yield found

    def removals(self, last: int) -> tuple[list[Change], list[int]]:
        """The withdrawn events and the forgotten users' hashes, as of the change `last`."""
        if not self.open():
            return [], []
        with self.database.transaction() as sql:
            found = self._select(sql, _REMOVALS, last=last)
        users = [int(str(change.key)) for change in found if change.entity == FORGOTTEN]
        return [change for change in found if change.is_row], users

    def forgotten(self) -> list[int]:
        """The hashes of all the users who have been forgotten."""
        if not (last := self.head().last):
            return []
        with self.database.transaction() as sql:
            return self._forgotten_users(sql, last)

    def _forgotten_users(self, sql: sa.Connection, last: int) -> list[int]:
        return [int(str(mark.key)) for mark in self._select(sql, _FORGOTTEN, last=last)]

    def versions(self, sql: sa.Connection, keys: Collection[str], every: bool) -> list[Change]:
        """The rows with these keys, each in order: `every` version, or only the latest."""
        query, listed = _VERSIONS if every else _LATEST, list(keys)
        parts = (listed[start : start + AT_ONCE] for start in range(0, len(listed), AT_ONCE))
        return [change for part in parts for change in self._select(sql, query, keys=part)]

    @contextmanager
    def writing(self) -> Iterator[tuple[sa.Connection, StoreHead]]:
        """A transaction that keeps other writers out, and the head as it begins."""
        self.open(create=True)
        with self.database.transaction(writes=True) as sql:
            yield sql, self._head(sql, _LOCK)

    def append(self, keys: Collection[str], plan: Planner) -> tuple[StoreHead, StoreHead]:
        """Store the changes of `plan` in one transaction. Returns the head before and after."""
        if self.database.has_row_locks and len(keys) >= LONG_WRITE and self.open(create=True):
            for _ in range(3):
                if heads := self._append_beside_others(keys, plan):
                    return heads
        with self.writing() as (sql, head):
            changes = self._insert_planned(sql, head, keys, plan, head.last + 1)
            return head, self._advance(sql, head, changes)

    def mark(
        self, sql: sa.Connection, head: StoreHead, kind: str, keys: Sequence[str | None]
    ) -> int:
        """Adds changes that are no rows, after which readers rebuild. Returns the last number."""
        marks = [
            Change(number, kind, key, None, None, number, "{}", randbits(62), False)
            for number, key in enumerate(keys, head.last + 1)
        ]
        insert(sql, map(Change._asdict, marks))
        return self._advance(sql, head._replace(withdrawn=marks[-1].number), marks).last

    def probe(self) -> None:
        """Raises StoreError unless a write would succeed. It leaves nothing behind."""
        with self.writing() as (sql, _):
            sql.execute(RUNS.insert(), {"folder": (filler := os.urandom(2**15).hex())})
            sql.execute(RUNS.delete().where(RUNS.c.folder == filler))

    def runs(self) -> list[str]:
        """The folders of the runs that have used the store, the latest last."""
        with self.database.transaction() as sql:
            return list(dict.fromkeys(sql.scalars(sa.select(RUNS))))

    def note_run(self, folder: str) -> None:
        with suppress(StoreError):  # A store that cannot be written can still be read.
            if self.open() and folder not in self.runs():
                with self.writing() as (sql, _):
                    sql.execute(RUNS.insert(), {"folder": folder})

    def rehearsal(self, until: int) -> Self:
        """A copy in memory that has no events from `until` on."""
        other, head = type(self)(Database(), self.log), self.head()
        create_or_upgrade(other.database, self.id)
        with other.writing() as (sql, _):
            for part in self.changes(0, head.last):
                insert(sql, (c._asdict() for c in part if c.time is None or c.time < until))
            sql.execute(_NOTE, head._asdict())
        return other

    def _agree_on_log(self, about: sa.Row[Any]) -> None:
        theirs = json.loads(about.log)
        for role in (role for role in theirs if self.log.get(role, theirs[role]) != theirs[role]):
            raise InputError(
                f"{self.database.name} holds the events of another log: its {role} is "
                f"{theirs[role]!r}, and this run's is {self.log[role]!r}. Give each log a store of "
                "its own."
            )
        if self.log and not theirs:
            with suppress(StoreError), self.database.transaction(writes=True) as sql:
                sql.execute(_NOTE.where(ABOUT.c.log == "{}"), {"log": json.dumps(self.log)})
        self.log |= theirs

    def _select(self, sql: sa.Connection, query: sa.Select[Any], **values: Any) -> list[Change]:
        return list(map(Change._make, sql.execute(query, values | {"start": first_stamp(self.id)})))

    def _head(self, sql: sa.Connection, query: sa.Select[Any]) -> StoreHead:
        about = sql.execute(query).one()
        if about.id != self.id:
            raise StoreError(
                f"{self.database.name} was replaced by another store while it was open. "
                "Put it back, or open the run again."
            )
        return StoreHead(*about[1:])

    def _insert_planned(
        self, sql: sa.Connection, head: StoreHead, keys: Collection[str], plan: Planner, first: int
    ) -> list[Change]:
        if self._forgotten[0] != head.withdrawn:
            self._forgotten = head.withdrawn, self._forgotten_users(sql, head.last)
        earlier = self.versions(sql, keys, every=False)
        # A correction may have lowered a label, and a retry must then be told from news.
        if corrected := {str(change.key) for change in earlier if change.corrected}:
            others = [change for change in earlier if change.key not in corrected]
            earlier = others + self.versions(sql, corrected, every=True)
        changes = plan(earlier, self._forgotten[1], first)
        insert(sql, map(Change._asdict, changes))
        return changes

    def _advance(self, sql: sa.Connection, head: StoreHead, changes: Sequence[Change]) -> StoreHead:
        if changes:
            head = head._replace(last=changes[-1].number, stamp=changes[-1].stamp)
            sql.execute(_NOTE, head._asdict())
        return head

    def _append_beside_others(
        self, keys: Collection[str], plan: Planner
    ) -> tuple[StoreHead, StoreHead] | None:
        """Inserts far ahead of the last number, and leaves the gap to other writers meanwhile.

        It locks only to commit. None if one of them has touched the same keys, and nothing is kept.
        """
        with self.database.transaction(writes=True) as sql:
            while not sql.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(_LONG_WRITER))):
                time.sleep(0.1)
            sql.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '1h'")
            begun = self._head(sql, _HEAD)
            first = begun.last + 4 * len(keys)
            changes = self._insert_planned(sql, begun, keys, plan, first)
            sql.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
            head = self._head(sql, _LOCK)
            since = sa.select(_CELLS.key).where(_CELLS.number.between(begun.last + 1, head.last))
            touched = any(key in keys for key in sql.scalars(since))
            if touched or head.withdrawn != begun.withdrawn or head.last >= first:
                sql.rollback()
                return None
            return head, self._advance(sql, head, changes)
