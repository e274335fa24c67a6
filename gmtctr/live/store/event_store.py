"""A store of events and entities that belongs to no run, in SQLite or in PostgreSQL."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from gmtctr.data.dataset import Dataset
from gmtctr.errors import InputError, UnusableStoreError
from gmtctr.io.names import plain_name
from gmtctr.live.changes import Change, columns_of
from gmtctr.live.store.database import Database, Postgres, SqliteFile, is_url
from gmtctr.live.store.ledger import Head, Ledger, Row, changes_table, select_rows

Address = str | PathLike[str]

FORMAT_VERSION = 1
# With a write-ahead log, no reader waits for a writer, and a commit takes one flush.
_PRAGMAS = "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864"
_LONGEST_KEY = 500  # characters; PostgreSQL cannot index a long one
_CREATING = 0x676D74637472  # names the lock under which the tables are made in PostgreSQL
_TABLES = sa.MetaData()
_ABOUT = sa.Table(
    "gmtctr_about",
    _TABLES,
    sa.Column("format_version", sa.Integer, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("log", sa.Text, nullable=False),  # JSON: what the log calls its main columns
    sa.Column("imported", sa.Text, nullable=False),  # JSON: the IDs of stores copied into this one
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("last", "withdrawn", "pruned")),
)
_CHANGES = changes_table(_TABLES, "gmtctr_changes", sa.Column("withdrawn", sa.BigInteger))
_IS_WITHDRAWN = _CHANGES.c.withdrawn.is_not(None)
sa.Index(
    "gmtctr_changes_withdrawn",
    _CHANGES.c.withdrawn,
    sqlite_where=_IS_WITHDRAWN,
    postgresql_where=_IS_WITHDRAWN,
)
_READ, _NOTE = sa.select(_ABOUT), _ABOUT.update()
# A writer holds this row until it has committed. So numbers become visible in order, and no two
# writers both find an event's ID free.
_LOCK = _READ.with_for_update()


class EventStore(Ledger):
    """It holds rows as they were given, and each run parses them with its own codecs.

    Given the `dataset` of a run, it refuses a store of another log, and may `create` a new store.
    """

    table = _CHANGES

    def __init__(
        self, address: Address, dataset: Dataset | None = None, create: bool = False
    ) -> None:
        super().__init__(_database(fspath(address)))
        self.log = log_of(dataset) if dataset else {}
        try:
            about = self._open(create)
        except BaseException:
            self.close()
            raise
        self.id: str = about.id
        self.log = json.loads(about.log)
        self.imported: list[str] = json.loads(about.imported)

    def head(self) -> Head:
        with self.database.transaction() as sql:
            about = self._same(sql.execute(_READ).first())
        return Head(about.last, 0, about.withdrawn, about.pruned)

    def withdrawn(self, last: int) -> list[Row]:
        cells = _CHANGES.c
        query = select_rows(_CHANGES).where(_IS_WITHDRAWN, cells.withdrawn <= last)
        with self.database.transaction() as sql:
            return list(map(Row._make, sql.execute(query.where(cells.replaces.is_(None)))))

    def withdraw(self, ids: Sequence[str]) -> int:
        """Withdraw all these events or none. Returns how many had not been withdrawn before."""
        cells, names, count = _CHANGES.c, {self._stored_key(key): key for key in ids}, 0
        keys = list(names)
        with self.database.transaction(writes=True) as sql:
            number = self._lock(sql) + 1
            for start in range(0, len(keys), 2000):
                named = cells.key.in_(own := keys[start : start + 2000]) & cells.entity.is_(None)
                found = sql.execute(sa.select(cells.key, cells.withdrawn).where(named)).all()
                for key in sorted({*own} - {key for key, _ in found}):
                    raise InputError(
                        f"{self.database.name} has no event {names[key][:60]!r}, so none was "
                        "withdrawn. It was never added, or it has been pruned."
                    )
                count += len({key for key, withdrawn in found if not withdrawn})
                sql.execute(_CHANGES.update().where(named, ~_IS_WITHDRAWN), {"withdrawn": number})
            if count:
                sql.execute(_NOTE, {"last": number, "withdrawn": number})
        return count

    def prune(self, last: int) -> int:
        """Delete what was last changed up to the number `last`, and return the count of rows.

        Withdrawn events stay, since runs may still hold them.
        """
        cells, other = _CHANGES.c, _CHANGES.alias().c
        same = (other.key == cells.key) & other.entity.is_not_distinct_from(cells.entity)
        changed_later = sa.exists().where(same, other.number > last)
        with self.database.transaction(writes=True) as sql:
            self._lock(sql)
            sql.execute(_NOTE.where(_ABOUT.c.pruned < last), {"pruned": last})
            first = sql.scalar(sa.select(sa.func.min(cells.number))) or last
        count = 0
        for start in range(first, last + 1, 20_000):  # other writers take their turns between
            span = cells.number.between(start, min(start + 19_999, last))
            with self.database.transaction(writes=True) as sql:
                self._lock(sql)
                doomed = _CHANGES.delete().where(span, ~_IS_WITHDRAWN, ~changed_later)
                count += sql.execute(doomed).rowcount
        return count

    def note_import(self, other: Self) -> None:
        """From now on, runs that were trained on the `other` store may follow this one."""
        with self.database.transaction(writes=True) as sql:
            known = json.loads(self._same(sql.execute(_LOCK).first()).imported)
            self.imported = sorted({*known, other.id, *other.imported} - {self.id})
            sql.execute(_NOTE, {"imported": json.dumps(self.imported)})

    def rehearsal(self, until: int) -> Self:
        other, head = super().rehearsal(until), self.head()
        with other.database.transaction(writes=True) as sql:
            sql.execute(_NOTE, {"withdrawn": min(head.withdrawn, other._lock(sql))})
        return other

    def _open(self, create: bool) -> sa.Row[Any]:
        name, about = self.database.name, None
        if self.database.exists():
            with self.database.transaction() as sql:
                about = self._find(sql)
        if not (about or create):
            raise InputError(
                f"There is no event store at {name}. Check the name: gmtctr serve and gmtctr "
                "update make a store, unless their run was trained on one."
            )
        if not about:
            if isinstance(self.database, SqliteFile):
                self.database.use_write_ahead_log()
            with self.database.transaction(writes=True) as sql:
                if isinstance(self.database, Postgres):
                    sql.execute(sa.select(sa.func.pg_advisory_xact_lock(_CREATING)))
                about = self._find(sql) or self._create(sql, uuid.uuid4().hex)
        for role, theirs in json.loads(about.log).items():
            if (ours := self.log.get(role, theirs)) != theirs:
                raise InputError(
                    f"{name} holds the events of another log: its {role} is {theirs!r}, and this "
                    f"run's is {ours!r}. Give each log a store of its own."
                )
        return about

    def _find(self, sql: sa.Connection) -> sa.Row[Any] | None:
        tables = sa.inspect(sql).get_table_names()
        if _ABOUT.name in tables:
            # On its own, since a later format may have other columns.
            version = sql.execute(sa.select(_ABOUT.c.format_version)).scalar_one()
            if version > FORMAT_VERSION:
                name = self.database.name
                raise InputError(f"{name} has format {version}, which needs a newer gmtctr.")
            return sql.execute(_READ).one()
        if tables and isinstance(self.database, SqliteFile):
            raise InputError(
                f"{self.database.name} is a database, but no event store. If it is a run's "
                "journal, copy it into a store with gmtctr events import."
            )
        return None

    def _create(self, sql: sa.Connection, identity: str) -> sa.Row[Any]:
        _TABLES.create_all(sql)
        cells = {"format_version": FORMAT_VERSION, "id": identity, "log": json.dumps(self.log)}
        sql.execute(_ABOUT.insert().values(**cells, imported="[]", last=0, withdrawn=0, pruned=0))
        return sql.execute(_READ).one()

    def _same(self, about: sa.Row[Any] | None) -> sa.Row[Any]:
        if not about or about.id != self.id:
            raise UnusableStoreError(
                f"{self.database.name} was replaced by another store while it was open. "
                "Put it back, or open the run again."
            )
        return about

    def _lock(self, sql: sa.Connection) -> int:
        if not (self.stored or self._find(sql)):
            self._create(sql, self.id)
        return self._same(sql.execute(_LOCK).first()).last

    def _record(self, row: Row, change: Change) -> dict[str, Any]:
        return {"key": row.event_id}

    def _note_last(self, sql: sa.Connection, last: int) -> None:
        sql.execute(_NOTE, {"last": last})

    def _stored_key(self, key: str) -> str:
        if len(key) <= _LONGEST_KEY and "\0" not in key:
            return key
        return f"#{hashlib.sha256(key.encode()).hexdigest()}"


def _database(address: str) -> Database:
    if is_url(address):
        return Postgres(address)
    remedies = "Name a file in a folder that you may write to.", "Check the name, or restore it."
    return SqliteFile(Path(address).expanduser().resolve(), _PRAGMAS, remedies)


def log_of(dataset: Dataset) -> dict[str, Any]:
    """What all runs that share a store must agree on."""
    data, columns = dataset.settings, columns_of(dataset.settings)
    named = {"user": columns.user, "item": columns.item, "time": columns.time, "event": data.event}
    named["event ID"] = data.event_id
    kind = "plain numbers" if dataset.clock and dataset.clock.is_ticks else "dates"
    return {f"{k} column": v and plain_name(v) for k, v in named.items()} | {"kind of time": kind}
