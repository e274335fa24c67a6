"""Transactions on PostgreSQL, which give up on a server that has stopped answering.

Nothing is set for a whole session, so that they also work through a pooler such as PgBouncer.
"""

import os
from contextlib import closing
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from gmtctr.errors import InputError
from gmtctr.live.store.database import Database

CONNECT_SECONDS, ANSWER_SECONDS = 3, 15
_SCHEMA_LOCK = 0x676D74637472
# A commit must reach the disk. A writer that is frozen must not hold up the others for ever.
_OF_WRITERS = """; SET LOCAL idle_in_transaction_session_timeout = '60s';
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') <> 'remote_apply'"""


class _Connection(psycopg.Connection[Any]):
    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        """Every statement waits here. The server's own timeouts are no help when it hangs."""
        try:
            return super().wait(gen, interval, timeout or ANSWER_SECONDS)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer in {ANSWER_SECONDS} seconds") from None


class Postgres(Database):
    """libpq reads the URL, and finds the password in PGPASSWORD or a password file."""

    has_row_locks = True

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:
            raise InputError("events= is not a URL that PostgreSQL can read.") from None
        self.name, self._options = url, dict[str, Any](prepare_threshold=None)
        if "connect_timeout" not in given and "PGCONNECT_TIMEOUT" not in os.environ:
            self._options["connect_timeout"] = CONNECT_SECONDS
        if "," in str(given.get("host")) and "target_session_attrs" not in given:
            self._options["target_session_attrs"] = "read-write"
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=lambda: _Connection.connect(url, **self._options),
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            pool_timeout=ANSWER_SECONDS,
        )

        @sa.event.listens_for(self._engine, "handle_error")
        def reconnect(failure: Any) -> None:
            """After a failover, the old primary may come back as a standby."""
            if isinstance(failure.original_exception, psycopg.errors.ReadOnlySqlTransaction):
                failure.is_disconnect = True

    def lock_schema(self, sql: sa.Connection) -> None:
        sql.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))

    def erase_deleted(self) -> None:
        """Writes the table anew, on a connection of its own that has no time limit."""
        try:
            with closing(psycopg.connect(self.name, autocommit=True, **self._options)) as sql:
                notices: list[str] = []
                sql.add_notice_handler(lambda notice: notices.append(str(notice.message_primary)))
                sql.execute("VACUUM (FULL, ANALYZE) gmtctr_changes")
            if notices:  # such as that only the table's owner may do this
                raise psycopg.OperationalError(notices[0])
        except psycopg.Error as error:
            with self._naming_failure():
                raise sa.exc.DBAPIError(None, None, error) from None

    def _begin(self, sql: sa.Connection, writes: bool) -> None:
        """The server gives up before we do: a closed connection would go on waiting for a lock."""
        limit = f"SET LOCAL statement_timeout = {int(ANSWER_SECONDS * 900)}"
        sql.exec_driver_sql(limit + _OF_WRITERS * writes)
