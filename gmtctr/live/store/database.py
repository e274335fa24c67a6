"""Transactions on an SQLite database. Every failure is a StoreError."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from threading import Lock

import sqlalchemy as sa
from filelock import FileLock, Timeout

from gmtctr.errors import StoreError

JOURNAL = "journal.sqlite"  # the file of the store that a run has by default
_WAIT = 60  # seconds, for another process's write
_RESERVE = 2**23  # bytes: twice the size at which SQLite empties its write-ahead log
_PRAGMAS = (
    "PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 4194304;"
    "PRAGMA cache_spill = OFF"  # a long write stays in memory, so readers wait only for its commit
)
_REMEDIES = {
    **dict.fromkeys(
        (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN),
        "Give events= a file in a folder that you may write to.",
    ),
    **dict.fromkeys(
        (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB),
        "It is damaged: check the name, or restore it.",
    ),
    **dict.fromkeys(
        (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR),
        "If its disk is full, free some space, as with gmtctr events prune.",
    ),
}


class Database:
    """Threads may share it. Without a subclass, it is an empty SQLite database in memory."""

    name = "The rehearsal"  # for messages
    has_row_locks = False  # whether several transactions can write at once
    refusal: str | None = None  # why it must not be written to

    def __init__(self) -> None:
        self._engine = _sqlite_engine(lambda: _connect(":memory:", 0), pool_size=1, max_overflow=0)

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
        if writes and self.refusal:
            raise StoreError(self.refusal)
        with self._naming_failure(), self._engine.begin() as sql:
            self._begin(sql, writes)
            yield sql

    def lock_schema(self, sql: sa.Connection) -> None:
        """Keeps others from making or changing the tables until the transaction ends."""

    def erase_deleted(self) -> None:
        """Writes the database anew, so that no deleted row is left in its files."""

    def spending_reserve(self) -> AbstractContextManager[None]:
        """Goes around work that frees space, so that it can be done on a full disk."""
        return nullcontext()

    def _begin(self, sql: sa.Connection, writes: bool) -> None:
        sql.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    @contextmanager
    def _naming_failure(self) -> Iterator[None]:
        """The driver's first line only: the others, and SQLAlchemy's, may quote rows."""
        try:
            yield
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            cause = getattr(error, "orig", error)
            line = str(cause).partition("\n")[0].rstrip(".")
            remedy = _REMEDIES.get(getattr(cause, "sqlite_errorcode", 0) & 0xFF, "")
            raise StoreError(f"{self.name} cannot be used: {line}. {remedy}".strip()) from None
        except (sa.exc.TimeoutError, Timeout):
            raise StoreError(f"{self.name} is busy. Try again.") from None


class SqliteFile(Database):
    """The first write makes the file, with the permissions `mode`. No other may take its place.

    With a write-ahead log, no reader waits for a writer, and a commit takes one flush. A run's
    journal has none, so that a read-only folder can open it, and a copy of the run has it whole.
    """

    def __init__(self, path: Path, mode: int = 0o600) -> None:
        self.path, self.name, self._mode = path, str(path), mode
        self.is_journal, self._reserve = path.name == JOURNAL, Path(f"{path}-reserve")
        self._opened: os.stat_result | None = None
        self._watcher: sqlite3.Connection | None = None  # a version holds for one connection
        self._watching = Lock()
        self._engine = _sqlite_engine(lambda: self._connect(_WAIT), max_overflow=-1)

    def close(self) -> None:
        super().close()
        if self._watcher:
            self._watcher.close()

    def exists(self) -> bool:
        return bool(self._opened) or self.path.exists()

    def version(self) -> int | None:
        if not self._opened:
            return None if self.exists() else -1
        with self._watching, suppress(sqlite3.Error, OSError):  # as when a writer has the file
            self._watcher = self._watcher or self._connect(wait=0)
            commits = self._watcher.execute("PRAGMA data_version").fetchall()[0][0]
            return self.path.stat().st_ino << 32 | commits  # Another file may have its place.
        return None

    @contextmanager
    def transaction(self, writes: bool = False) -> Iterator[sa.Connection]:
        self._check_place()
        turn = self._writing() if writes and not self.refusal else nullcontext()
        with turn, super().transaction(writes) as sql:
            yield sql

    def is_read_only(self) -> bool:
        return not all(os.access(path, os.W_OK) for path in (self.path, self.path.parent))

    def in_memory(self) -> Database:
        """A copy, for a file that must be upgraded but cannot be written."""
        copy = Database()
        target = copy._engine.raw_connection()
        with self._naming_failure(), closing(target), closing(self._connect(_WAIT)) as source:
            source.backup(target.driver_connection)  # type: ignore[arg-type]
        copy.name = self.name
        return copy

    def erase_deleted(self) -> None:
        with self._writing(), closing(self._connect(_WAIT)) as sql:
            sql.execute("VACUUM")
            if sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreError(f"{self.name} is being read, so its log stays. Try again.")

    @contextmanager
    def spending_reserve(self) -> Iterator[None]:
        """If the disk is full, frees the space that was set aside, and keeps other writers out."""
        if not (self._reserve.exists() and shutil.disk_usage(self.path).free < _RESERVE):
            yield
            return
        with self._naming_failure(), self._turn():
            self._reserve.unlink()
            yield

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            if not self.exists():
                self.path.parent.mkdir(parents=not self.is_journal, exist_ok=True)
                with suppress(FileExistsError):
                    self.path.touch(self._mode, exist_ok=False)
            with self._naming_failure(), self._turn():
                if not self.path.stat().st_size:
                    self._set_up()
                yield
                self._check_place()  # SQLite goes on writing to a file that has been deleted
                self._keep_reserve()
        except StoreError:
            raise
        except OSError as error:
            remedy = _REMEDIES[sqlite3.SQLITE_READONLY]
            raise StoreError(f"Cannot write {self.name}: {error.strerror}. {remedy}") from None

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Up to version 3.51.2, SQLite can damage a write-ahead log if one process writes to it
        while another empties it (sqlite.org/wal.html). Both happen in commits, which take turns.
        """
        lock = _lock_of(self.path, self.path.stat().st_mode & 0o666, os.getpid())
        with nullcontext() if self.is_journal else lock.acquire(poll_interval=0.001):
            yield

    def _set_up(self) -> None:
        with closing(self._connect(_WAIT)) as sql:
            sql.execute("PRAGMA auto_vacuum = FULL")  # so that pruning gives the space back
            if not self.is_journal:
                sql.execute("PRAGMA journal_mode = WAL")

    def _keep_reserve(self) -> None:
        """Deleting rows takes space too. Without some set aside, a full disk would stay full."""
        files = self.path, Path(f"{self.path}-wal"), self._reserve
        *sizes, held = (file.stat().st_size if file.exists() else 0 for file in files)
        wanted = min(2 * sum(sizes), _RESERVE)
        if held < wanted / 2 and shutil.disk_usage(self.path).free > 2 * wanted:
            with suppress(OSError), self._reserve.open("ab", buffering=0) as file:
                shutil.copymode(self.path, self._reserve)
                file.write(os.urandom(wanted - held))  # which no disk can compress

    def _connect(self, wait: float) -> sqlite3.Connection:
        sql = _connect(f"{self.path.as_uri()}?mode=rw", wait)
        self._opened = self._opened or self.path.stat()
        sql.executescript(_PRAGMAS)
        return sql

    def _check_place(self) -> None:
        try:
            if not self._opened or os.path.samestat(self._opened, self.path.stat()):
                return
            fate = "was replaced by another file"
        except OSError:
            fate = "was moved or deleted"
        raise StoreError(
            f"{self.path} {fate} while it was open. Put it back, or open the run again."
        )


@lru_cache(64)
def _lock_of(path: Path, mode: int, process: int) -> FileLock:
    """One object for each file and process, so that a thread that holds it can take it again."""
    return FileLock(f"{path}-lock", _WAIT, mode)


def _sqlite_engine(connect: Callable[[], sqlite3.Connection], **pool: int) -> sa.Engine:
    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool, **pool)


def _connect(address: str, wait: float) -> sqlite3.Connection:
    return sqlite3.connect(address, wait, isolation_level=None, check_same_thread=False, uri=True)
