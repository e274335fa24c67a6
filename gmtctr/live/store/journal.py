"""The journal of a run: every event and entity that was added to it, in SQLite."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from gmtctr.errors import UnusableStoreError
from gmtctr.live.changes import Change
from gmtctr.live.store.database import SqliteFile
from gmtctr.live.store.ledger import Batch, Head, Ledger, Read, Row, Written, changes_table

FORMAT_VERSION = 1
# No write-ahead log, which a read-only folder cannot open. A long write stays in memory, so that
# readers wait only for its commit.
_PRAGMAS = "PRAGMA synchronous = EXTRA; PRAGMA cache_spill = OFF"
_TABLES = sa.MetaData()
_ABOUT = sa.Table(
    "about",
    _TABLES,
    sa.Column("data", sa.Text, nullable=False),
    sa.Column("merged", sa.Integer, nullable=False),
)
_CHANGES = changes_table(_TABLES, "changes", sa.Column("parsed", sa.Text, nullable=False))
_HEAD = sa.select(sa.select(sa.func.max(_CHANGES.c.number)).scalar_subquery(), _ABOUT)


class Journal(Ledger):
    """It holds each change as its run read it, so that no later reading can differ.

    Its file is made by the first write.
    """

    table = _CHANGES

    def __init__(self, run: Path, data_key: str) -> None:
        self.folder, self._data_key = run.absolute() / "journal", data_key
        self._run = run.stat()
        remedies = (
            "Use a copy of the run that you may write to, or give events=STORE.",
            f"Restore it, or move {self.folder} away to use the run as it was trained.",
        )
        super().__init__(SqliteFile(self.folder / "journal.sqlite", _PRAGMAS, remedies))

    def head(self) -> Head:
        if not self.database.exists():
            self._check_run()
            return Head()
        with self.database.transaction() as sql:
            return self._head(sql) or Head()

    def append(self, batches: Sequence[Batch], read: Read, copying: bool = False) -> Written:
        if not self.database.exists():
            self._check_run()
        return super().append(batches, read, copying)

    def note_merge(self, last: int) -> None:
        with self.database.transaction(writes=True) as sql:
            sql.execute(_ABOUT.update().values(merged=last))

    def _check_run(self) -> None:
        run = self.folder.parent
        if not (run.exists() and os.path.samestat(run.stat(), self._run)):
            raise UnusableStoreError(
                f"{run} was moved or deleted while it was open, so it can keep no journal. "
                "Put it back, or open the run again."
            )

    def _head(self, sql: sa.Connection) -> Head | None:
        """None if the file is empty."""
        name, version = self.database.name, sql.exec_driver_sql("PRAGMA user_version").scalar()
        if not version:
            return None
        if version != FORMAT_VERSION:
            raise UnusableStoreError(f"{name} has format {version}, which needs a newer gmtctr.")
        last, data_key, merged = sql.execute(_HEAD).first() or (0, None, 0)
        if data_key != self._data_key:
            raise UnusableStoreError(
                f"{name} belongs to a run on other data. Move {self.folder} away, and add its "
                "events with gmtctr update."
            )
        return Head(last or 0, merged)

    def _lock(self, sql: sa.Connection) -> int:
        if head := self._head(sql):
            return head.last
        _TABLES.create_all(sql)
        sql.execute(_ABOUT.insert().values(data=self._data_key, merged=0))
        sql.exec_driver_sql(f"PRAGMA user_version = {FORMAT_VERSION}")
        return 0

    def _record(self, row: Row, change: Change) -> dict[str, Any]:
        return {"parsed": json.dumps(change.values)}

    def _note_last(self, sql: sa.Connection, last: int) -> None:
        pass  # a journal loses no row, so its last row says
