"""The journal of a run: every event and entity that was added to it, in SQLite."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gmtctr.errors import InputError
from gmtctr.live.changes import Change

FORMAT_VERSION = 1
_WAIT = 60  # seconds, for another process's write
_FIXED = ("user", "item", "kind", "time", "context")  # what a replacement cannot change
_VERSIONS = 100  # of an event, among which a repeat is looked for
_PART, _PARTS = 2000, 32  # changes in a part, unless that makes more than so many parts
_TABLES = (
    "CREATE TABLE about (data TEXT NOT NULL, merged INTEGER NOT NULL)",
    """CREATE TABLE changes (number INTEGER PRIMARY KEY, entity TEXT, key TEXT, replaces INTEGER,
        time INTEGER, parsed TEXT NOT NULL, given TEXT NOT NULL)""",
    "CREATE INDEX keys ON changes (key, entity) WHERE key IS NOT NULL",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


@dataclass(frozen=True)
class Added:
    """What became of each row."""

    added: int = 0
    replaced: int = 0  # took the place of an earlier row with its ID
    repeated: int = 0  # was there already, and counts once
    dropped: int = 0  # was left out by data.drop


class Journal:
    """For one thread at a time. Its file is made by the first write."""

    def __init__(self, run: Path, data_key: str) -> None:
        self.folder, self._data_key = run.absolute() / "journal", data_key
        self._path = self.folder / "journal.sqlite"
        self._connection: sqlite3.Connection | None = None
        self.stored = True

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def rehearsal(self, until: int) -> Self:
        """A copy in memory that has no events from `until` on, and has never been merged."""
        copy = type(self)(self.folder.parent, self._data_key)
        copy._connection, copy.stored = _connect(":memory:"), False
        with self.reading() as (last, _):
            if last and self._connection:
                self._connection.backup(copy._connection)
        with copy._writing() as sql:
            sql.execute("DELETE FROM changes WHERE time >= ?", [until])
            sql.execute("UPDATE about SET merged = 0")
        return copy

    @contextmanager
    def reading(self) -> Iterator[tuple[int, int]]:
        """The number of the last change, and of the last merged one. Meanwhile, neither moves."""
        if not self._connection and not self._path.exists():
            yield 0, 0
            return
        with self._transaction("BEGIN") as sql:
            query = "SELECT coalesce((SELECT max(number) FROM changes), 0), merged FROM about"
            yield sql.execute(query).fetchone() if self._has_tables(sql) else (0, 0)

    def between(self, after: int, last: int) -> Iterator[list[Change]]:
        """The changes with these numbers, in parts, but for what they were given as.

        A parsed change takes 2 kB, and the process keeps its peak. So parts are small, but also
        few, since each may make a live graph sort its late events again.
        """
        query = """SELECT entity, key, parsed, coalesce(replaces, number) FROM changes
            WHERE number > ? AND number <= ? ORDER BY number"""
        size = max(_PART, (last - after) // _PARTS)
        for start in range(after, last, size):
            with self._transaction("BEGIN") as sql:
                found = sql.execute(query, [start, min(start + size, last)]).fetchall()
            if found:  # a rehearsal has gaps
                yield [
                    Change(entity, key, json.loads(parsed), {}, origin)
                    for entity, key, parsed, origin in found
                ]

    def append(self, changes: Sequence[Change], where: Callable[[int], str]) -> Added:
        """Store all the changes or none. `where` names the row behind each."""
        counts = Counter[str]()
        if changes:
            with self._writing() as sql:
                for row, change in enumerate(changes):
                    try:
                        counts[_insert(sql, change)] += 1
                    except InputError as error:
                        raise InputError(f"{where(row)}: {error}") from None
        return Added(**counts)

    def note_merge(self, last: int) -> None:
        with self._writing() as sql:
            sql.execute("UPDATE about SET merged = ?", [last])

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        if not self._connection:
            try:
                self.folder.mkdir(exist_ok=True)
            except OSError as error:
                raise self._unwritable(error.strerror) from None
        with self._transaction("BEGIN IMMEDIATE") as sql:
            if not self._has_tables(sql):
                for statement in _TABLES:
                    sql.execute(statement)
                sql.execute("INSERT INTO about VALUES (?, 0)", [self._data_key])
            yield sql

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        try:
            self._connection = self._connection or _connect(self._path)
            with self._connection as sql:
                sql.execute(begin)
                yield sql
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
                raise self._unwritable(error) from None
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise InputError(
                    f"{self._path} is damaged: {error}. Restore it, or move {self.folder} away "
                    "to use the run as it was trained."
                ) from None
            raise OSError(f"{self._path}: {error}.") from None

    def _unwritable(self, cause: object) -> InputError:
        return InputError(
            f"Cannot write {self._path}: {cause}. Use a copy of the run that you may write to."
        )

    def _has_tables(self, sql: sqlite3.Connection) -> bool:
        (version,) = sql.execute("PRAGMA user_version").fetchone()
        if version not in (0, FORMAT_VERSION):
            raise InputError(f"{self._path} has format {version}, which needs a newer gmtctr.")
        if version and sql.execute("SELECT data FROM about").fetchone() != (self._data_key,):
            raise InputError(
                f"{self._path} belongs to a run on other data. Move {self.folder} away, and add "
                "its events with gmtctr update."
            )
        return bool(version)


def _connect(path: Path | str) -> sqlite3.Connection:
    sql = sqlite3.connect(path, _WAIT, isolation_level=None, check_same_thread=False)
    # No write-ahead log, which a read-only folder cannot open. A long write stays in memory, so
    # that readers wait only for its commit.
    sql.executescript("PRAGMA synchronous = EXTRA; PRAGMA cache_spill = OFF")
    return sql


def _insert(sql: sqlite3.Connection, change: Change) -> str:
    """Returns what became of it: a field of `Added`."""
    values, origin = change.values, None
    query = """SELECT coalesce(replaces, number), parsed FROM changes
        WHERE key = ? AND entity IS ? ORDER BY number DESC LIMIT ?"""
    # An impression that is delivered again must not undo its click. An entity may change back.
    asked = change.key, change.entity, 1 if change.entity else _VERSIONS
    if change.key and (found := sql.execute(query, asked).fetchall()):
        origin, earlier = found[0][0], json.loads(found[0][1])
        if any(json.loads(parsed) == values for _, parsed in found):
            return "repeated"
        for part in () if change.entity else _FIXED:
            if earlier.get(part) != values.get(part):
                raise InputError(
                    f"event {change.key[:60]!r} came before with another {part}. Only its label "
                    "and outcomes can change: repeat the rest, or give a new event its own ID. "
                    "If that column holds no event IDs, leave it out."
                )
    texts = json.dumps(values), json.dumps(change.given)
    sql.execute(
        "INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        [change.entity, change.key, origin, values.get("time"), *texts],
    )
    return "replaced" if origin else "added"
