"""The tables of an event store, and how those of an earlier format become them."""

import json
import shutil
import uuid
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from gmtctr.data.added import first_stamp
from gmtctr.errors import InputError
from gmtctr.live.store.database import Database, SqliteFile
from gmtctr.runs.upgrade import STORE_1_TO_2, journal_changes
from gmtctr.storage import fingerprint

FORMAT_VERSION = 2
AT_ONCE = 2000  # keys or rows in one statement
# Changes of these kinds are no rows. They mark a withdrawal, or hold a forgotten user's hash.
WITHDRAWAL, FORGOTTEN = "#withdrawal", "#forgotten"
_JOURNAL = 0  # stands for the format of a journal that was not yet a store

_TABLES = sa.MetaData()
_NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")  # which makes a key the row's ID
_COUNTERS = ("last", "stamp", "withdrawn", "pruned", "pruned_stamp")
ABOUT = sa.Table(
    "gmtctr_about",
    _TABLES,
    sa.Column("format_version", sa.Integer, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("log", sa.Text, nullable=False),  # JSON: what the log calls its main columns
    sa.Column("imported", sa.Text, nullable=False),  # JSON: the IDs of stores copied into this one
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in _COUNTERS),
)
RUNS = sa.Table("gmtctr_runs", _TABLES, sa.Column("folder", sa.Text, nullable=False))
_KEYED, _WITHDRAWN = sa.text("key IS NOT NULL"), sa.text("withdrawn IS NOT NULL")
CHANGES = sa.Table(
    "gmtctr_changes",
    _TABLES,
    sa.Column("number", _NUMBER, primary_key=True, autoincrement=False),
    sa.Column("entity", sa.Text),
    sa.Column("key", sa.Text),
    sa.Column("replaces", _NUMBER),
    sa.Column("time", _NUMBER),
    sa.Column("withdrawn", sa.BigInteger),
    sa.Column("given", sa.Text, nullable=False),
    sa.Column("stamp", sa.BigInteger),
    sa.Column("corrected", sa.Boolean),
    sa.Index("gmtctr_changes_keys", "key", "entity", sqlite_where=_KEYED),
    sa.Index(
        "gmtctr_changes_withdrawn",
        "withdrawn",
        sqlite_where=_WITHDRAWN,
        postgresql_where=_WITHDRAWN,
    ),
)


class Change(NamedTuple):
    """A version of an event, or of a row of a table, as it is stored."""

    number: int  # its place in the order of changes
    entity: str | None  # the kind of its row; None for an event
    key: str | None
    replaces: int | None  # the number of the first version, if this is a later one
    time: int | None
    withdrawn: int | None  # the number of its withdrawal
    given: str  # JSON: the cells, with all that earlier versions of the event had raised
    # Tells it from every other change, even from one with its number in a restored backup. A copy
    # in another store has the same stamp.
    stamp: int
    # Whether it or an earlier version was a correction. Unless this is False, it replaces the row
    # that a run has for the event.
    corrected: bool | None

    @property
    def first(self) -> int:
        return self.replaces or self.number

    @property
    def is_row(self) -> bool:
        return self.entity not in (WITHDRAWAL, FORGOTTEN)


def insert(sql: sa.Connection, records: Iterable[Mapping[str, Any]]) -> None:
    records = iter(records)
    while part := list(islice(records, AT_ONCE)):
        sql.execute(_INSERT, part)


_INSERT = CHANGES.insert()


def stored_format(sql: sa.Connection, database: Database) -> int | None:
    """None if the database has no store."""
    tables = sa.inspect(sql).get_table_names()
    if ABOUT.name in tables:
        # On its own, since a later format may have other columns.
        version = sql.execute(sa.select(ABOUT.c.format_version)).scalar_one()
    elif not tables or database.has_row_locks:
        return None
    elif tables == ["about", "changes"]:
        version = sql.exec_driver_sql("PRAGMA user_version").scalar_one()
        version = _JOURNAL if version == 1 else version
    else:
        raise InputError(f"{database.name} is a database, but no event store. Check the name.")
    if version > FORMAT_VERSION:
        raise InputError(f"{database.name} has format {version}, which needs a newer gmtctr.")
    return version


def create_or_upgrade(database: Database, store_id: str | None = None) -> None:
    with database.transaction(writes=True) as sql:
        database.lock_schema(sql)
        if (version := stored_format(sql, database)) is None:
            _create(sql, store_id or uuid.uuid4().hex)
        elif version == _JOURNAL:
            _import_journal(sql, Path(database.name).parents[1])
        elif version == 1:
            start = first_stamp(sql.execute(sa.select(ABOUT.c.id)).scalar_one())
            for statement in STORE_1_TO_2:
                sql.exec_driver_sql(statement.format(start=start))
            RUNS.create(sql)
    if version == _JOURNAL and isinstance(database, SqliteFile):
        for merge in database.path.parent.glob("*merged-*"):  # Merges now lie in the cache.
            shutil.rmtree(merge, ignore_errors=True)


def _create(sql: sa.Connection, store_id: str, **counters: int) -> None:
    _TABLES.create_all(sql)
    about = {"format_version": FORMAT_VERSION, "id": store_id, "log": "{}", "imported": "[]"}
    sql.execute(ABOUT.insert(), about | dict.fromkeys(_COUNTERS, 0) | counters)


def _import_journal(sql: sa.Connection, run: Path) -> None:
    """Converts a journal. Its ID follows from its content, so a read-only one keeps the same."""
    lines = "SELECT number, entity, key, replaces, time, parsed, given FROM changes ORDER BY number"
    last = sql.exec_driver_sql(f"{lines} DESC LIMIT 1").first() or (0,)
    data = sql.exec_driver_sql("SELECT data FROM about").scalar()
    store_id = fingerprint(data, json.dumps(list(last)))
    _create(sql, store_id, last=last[0], stamp=first_stamp(store_id) + last[0])
    insert(sql, journal_changes(sql.exec_driver_sql(lines), run))
    for statement in ("DROP TABLE changes", "DROP TABLE about", "PRAGMA user_version = 2"):
        sql.exec_driver_sql(statement)
