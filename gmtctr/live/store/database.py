"""Transactions on an SQLite file or on PostgreSQL. Every failure is a StoreError."""

import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock

import sqlalchemy as sa

from gmtctr.errors import InputError, StoreError, UnusableStoreError
from gmtctr.extras import needs_extra

_WAIT = 60  # seconds, for another process's write to an SQLite file
_UNWRITABLE = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class Database:
    """Threads may share it. Without a subclass, it is an empty SQLite database in memory."""

    name = "The rehearsal"  # for messages

    def __init__(self) -> None:
        self._engine = sa.create_engine(
            "sqlite://", creator=_in_memory, poolclass=sa.QueuePool, pool_size=1, max_overflow=0
        )

    def close(self) -> None:
        self._engine.dispose()

    def exists(self) -> bool:
        return True

    def version(self) -> int | None:
        """A number that every commit changes, or None if it cannot be had without waiting."""
        return None

    @contextmanager
    def transaction(self, writes: bool = False) -> Iterator[sa.Connection]:
        """What it `writes` is on disk when it ends."""
        try:
            with self._engine.begin() as sql:
                self._begin(sql, writes)
                yield sql
        except sa.exc.DBAPIError as error:
            raise self._explained(error.orig) from None
        except sa.exc.TimeoutError:
            raise StoreError(f"{self.name} is busy: no connection came free.") from None

    def _begin(self, sql: sa.Connection, writes: bool) -> None:
        sql.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    def _explained(self, cause: BaseException | None) -> StoreError:
        """The driver's first line only: the others, and SQLAlchemy's, may quote rows."""
        return StoreError(f"{self.name} cannot be used: {str(cause).partition(chr(10))[0]}")


class SqliteFile(Database):
    """The first write makes the file. Once it has been opened, no other file may take its place.

    `pragmas` set up each connection. The `remedies` are for a file that cannot be written, and for
    one that is damaged.
    """

    def __init__(self, path: Path, pragmas: str, remedies: tuple[str, str]) -> None:
        self.path, self.name, self._pragmas, self._remedies = path, str(path), pragmas, remedies
        self._opened: os.stat_result | None = None
        self._watcher: sqlite3.Connection | None = None  # a version holds for one connection
        self._watching = Lock()
        self._engine = sa.create_engine(
            "sqlite://",
            creator=lambda: self._connect(_WAIT),
            poolclass=sa.QueuePool,
            max_overflow=-1,
        )

    def close(self) -> None:
        super().close()
        if self._watcher:
            self._watcher.close()

    def exists(self) -> bool:
        return bool(self._opened) or self.path.exists()

    def version(self) -> int | None:
        if not self._opened:
            return None if self.exists() else -1
        with self._watching, suppress(sqlite3.Error):  # as when a writer has the file
            self._watcher = self._watcher or self._connect(wait=0)
            return self._watcher.execute("PRAGMA data_version").fetchall()[0][0]
        return None

    @contextmanager
    def transaction(self, writes: bool = False) -> Iterator[sa.Connection]:
        if writes:
            self._make_folder()
        self._check_place()
        with super().transaction(writes) as sql:
            yield sql
        if writes:  # SQLite goes on writing to a file that has been deleted
            self._check_place()

    def use_write_ahead_log(self) -> None:
        """For a new file. SQLite does not wait for another process that is doing the same."""
        self._make_folder()
        with self.transaction() as sql:
            sql.exec_driver_sql("COMMIT")
            for _ in range(100 * _WAIT):
                try:
                    sql.exec_driver_sql("PRAGMA journal_mode = WAL")
                    return
                except sa.exc.OperationalError as error:
                    if _code(error.orig) != sqlite3.SQLITE_BUSY:
                        raise
                    time.sleep(0.01)

    def _make_folder(self) -> None:
        try:
            if not self.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._unwritable(error.strerror) from None

    def _connect(self, wait: float) -> sqlite3.Connection:
        address = f"{self.path.as_uri()}?mode={'rw' if self._opened else 'rwc'}"
        sql = sqlite3.connect(
            address, wait, isolation_level=None, check_same_thread=False, uri=True
        )
        self._opened = self._opened or self.path.stat()
        sql.executescript(self._pragmas)
        return sql

    def _check_place(self) -> None:
        try:
            if not self._opened or os.path.samestat(self._opened, self.path.stat()):
                return
            fate = "was replaced by another file"
        except OSError:
            fate = "was moved or deleted"
        raise UnusableStoreError(
            f"{self.path} {fate} while it was open. Put it back, or open the run again."
        )

    def _explained(self, cause: BaseException | None) -> StoreError:
        code = _code(cause)
        if code in _UNWRITABLE:
            return self._unwritable(cause)
        if code in _DAMAGED:
            return UnusableStoreError(f"{self.path} is damaged: {cause}. {self._remedies[1]}")
        return super()._explained(cause)

    def _unwritable(self, cause: object) -> StoreError:
        return UnusableStoreError(f"Cannot write {self.path}: {cause}. {self._remedies[0]}")


class Postgres(Database):
    def __init__(self, address: str) -> None:
        url = _url_without_password(address)
        with needs_extra("postgres", "A store in PostgreSQL"):
            from gmtctr.live.store.postgres import create_engine
        self.name, self._engine = url.render_as_string(), create_engine(url)

    def _begin(self, sql: sa.Connection, writes: bool) -> None:
        pass  # the driver does


def is_url(address: str) -> bool:
    """Also true of a URL that has passed through `Path`, or that names another database.

    So is a connection string with a password, which must not become the name of a file.
    """
    return bool(re.search(r"^[a-z][\w+:]+:/|\bpassword\s*=", address, re.IGNORECASE))


def _url_without_password(address: str) -> sa.URL:
    """No message repeats the address, in case it has a password after all."""
    form = "events= takes the path of an SQLite file, or postgresql://USER@HOST:PORT/DATABASE."
    if re.search(r"://[^/@]*:.*@|password", address, re.IGNORECASE):
        raise InputError(
            "events= has a password, which others can read in a list of processes. Leave it out, "
            "and put it in PGPASSWORD or in ~/.pgpass."
        )
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(form) from None
    if url.drivername not in ("postgresql", "postgres", "postgresql+psycopg"):
        raise InputError(form)
    return url


def _code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _in_memory() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
