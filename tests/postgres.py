"""A real PostgreSQL on loopback, for tests and for scripts. `postgres` is a session fixture."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest

_OWNER = "nobody"  # of the server's processes when the tests run as root, which PostgreSQL refuses


def _programs():
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].resolve().parent if found else None


def why_not():
    """The reason that no server can be started here, or None."""
    if not find_spec("psycopg"):
        return "psycopg, of the postgres extra, is not installed"
    if os.name != "posix" or not _programs():
        return "PostgreSQL's initdb is neither on the PATH nor under /usr/lib/postgresql"
    return None


class Postgres:
    """Clients need its `password` in PGPASSWORD."""

    def __init__(self, folder):
        self.password, self.folder, self._numbers = secrets.token_hex(8), folder, count()
        self.owner = {"user": _OWNER} if os.geteuid() == 0 else {}
        (folder / "password").write_text(self.password)
        if self.owner:
            shutil.chown(folder, _OWNER)
        options = ["-U", "gmtctr", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "-N"]
        command = [_programs() / "initdb", "-D", "data", "--no-locale", *options]
        subprocess.run(command, check=True, capture_output=True, cwd=folder, **self.owner)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._process = None

    def url(self, database):
        return f"postgresql://gmtctr@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        with self._connect() as sql:
            sql.execute(f"CREATE DATABASE {(name := f'events{next(self._numbers)}')}")
        return self.url(name)

    def start(self):
        import psycopg

        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-B", "16MB"]
        deadline = time.monotonic() + 60
        while True:
            # After a kill, a new server refuses to start until the old one's processes are gone.
            if not self._process or self._process.poll() is not None:
                with (self.folder / "log").open("a") as log:
                    command = [_programs() / "postgres", "-D", "data", *options]
                    self._process = subprocess.Popen(
                        command, cwd=self.folder, stderr=log, **self.owner
                    )
            with suppress(psycopg.OperationalError), self._connect():
                return
            assert time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.05)

    def kill(self):
        """As in a crash: nothing more is written."""
        if self._process and self._process.poll() is None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()

    @contextmanager
    def frozen(self):
        """Its sockets stay open, but nothing answers."""
        with self._connect() as sql:
            others = "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
            processes = [self._process.pid, *(pid for (pid,) in sql.execute(others))]

        def send(number):
            for pid in processes:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)

        send(signal.SIGSTOP)
        try:
            yield
        finally:
            send(signal.SIGCONT)

    def _connect(self):
        import psycopg

        return psycopg.connect(self.url("postgres"), password=self.password, autocommit=True)


@contextmanager
def running_postgres():
    """Meanwhile PGPASSWORD is set, for this process and those that it starts."""
    with tempfile.TemporaryDirectory(prefix="gmtctr-postgres-") as folder:
        server = Postgres(Path(folder))
        try:
            server.start()
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("PGPASSWORD", server.password)
                yield server
        finally:
            server.kill()


@pytest.fixture(scope="session")
def postgres():
    if reason := why_not():
        pytest.skip(reason)
    with running_postgres() as server:
        yield server
