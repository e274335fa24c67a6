"""Connections to PostgreSQL that give up on a server that has stopped answering."""

from typing import Any

import psycopg
import sqlalchemy as sa

CONNECT_SECONDS, ANSWER_SECONDS = 3, 15
# A writer that is frozen in mid-transaction would otherwise hold up all the others for ever.
_OPTIONS = "-c synchronous_commit=on -c idle_in_transaction_session_timeout=60s"


class _Connection(psycopg.Connection[Any]):
    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        """Every statement waits here. The server's own timeouts are no help when it hangs."""
        try:
            return super().wait(gen, interval, timeout or ANSWER_SECONDS)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer in {ANSWER_SECONDS} seconds.") from None


def create_engine(url: sa.URL) -> sa.Engine:
    """libpq finds the password, in PGPASSWORD or a password file."""
    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg"), pool_pre_ping=True, pool_timeout=ANSWER_SECONDS
    )

    @sa.event.listens_for(engine, "do_connect")
    def connect(_dialect: Any, _record: Any, arguments: Any, given: dict[str, Any]) -> _Connection:
        given.setdefault("connect_timeout", CONNECT_SECONDS)
        given["options"] = f"{_OPTIONS} {given.get('options', '')}"
        return _Connection.connect(*arguments, **given)

    return engine
