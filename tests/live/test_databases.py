"""The store under PostgreSQL's other settings, behind a pooler, and on a full disk."""

import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from threading import Event

import pytest

import gmtctr
from gmtctr import Added, Predictor, StoreError
from gmtctr.cli import main
from gmtctr.live.store import event_store
from gmtctr.live.store.location import database_at, open_store
from tests.live import loop
from tests.live.planted_run import NAMED
from tests.serving.clients import app_client, wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def ask(url, statement):
    with closing(database_at(url)) as database, database.transaction() as sql:
        result = sql.exec_driver_sql(statement)
        return result.scalar() if result.returns_rows else None


def added_by_racing_writers(run, url):
    def send(_):
        with Predictor(run, events=url) as predictor:
            return sum(predictor.add_events(NAMED[k : k + 3]).added for k in range(0, 60, 3))

    with ThreadPoolExecutor(3) as pool:
        return sum(pool.map(send, range(3)))


def test_writers_do_not_depend_on_the_databases_isolation(original, postgres):
    name = (url := postgres.new_database()).rpartition("/")[2]
    ask(url, f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")
    assert added_by_racing_writers(original, url) == 60


def test_pgbouncer_may_share_one_connection_among_transactions(original, postgres):
    if not (program := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")):
        pytest.skip("pgbouncer is not installed")
    url, port = postgres.new_database(), free_port()
    (postgres.folder / "users").write_text(f'"gmtctr" "{postgres.password}"')
    (postgres.folder / "pool.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
        "default_pool_size = 2\n"
    )
    command = [program, "-q", "pool.ini"]
    with subprocess.Popen(command, cwd=postgres.folder, **postgres.owner) as pooler:
        try:

            def is_listening():
                with socket.socket() as client:
                    return not client.connect_ex(("127.0.0.1", port))

            wait_until(is_listening)
            pooled = url.replace(f":{postgres.port}/", f":{port}/")
            assert added_by_racing_writers(original, pooled) == 60
            assert main(["events", "forget", f"events={pooled}", "user=u1"]) == 0
        finally:
            pooler.kill()


def test_a_url_may_list_several_hosts_and_pgoptions_apply(original, postgres, monkeypatch):
    ask(url := postgres.new_database(), "CREATE SCHEMA mine")
    monkeypatch.setenv("PGOPTIONS", "-c search_path=mine")
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        both = url.replace("@", f"@127.0.0.1:{refusing.getsockname()[1]},")
        assert gmtctr.update(original, NAMED, events=both) == Added(added=60)
    assert ask(url, "SELECT count(*) FROM mine.gmtctr_changes") == 60


def test_a_write_that_gives_up_leaves_nobody_waiting_for_the_lock(original, postgres, monkeypatch):
    url = postgres.new_database()
    with Predictor(original, events=url) as predictor, closing(open_store(url, None, None)) as held:
        with held.writing(), monkeypatch.context() as patch:
            patch.setattr("gmtctr.live.store.postgres.ANSWER_SECONDS", 1)
            with pytest.raises(StoreError):
                predictor.add_events(NAMED)
            waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
            wait_until(lambda: not ask(url, waiting))
        assert predictor.add_events(NAMED).added == 60


@pytest.mark.parametrize("overlap", [0, 2])
def test_others_write_while_a_long_write_inserts(overlap, original, postgres, monkeypatch):
    url, begun, go_on, insert = postgres.new_database(), Event(), Event(), event_store.insert

    def slowly(*arguments):
        insert(*arguments)
        if not begun.is_set():
            begun.set()
            assert go_on.wait(60)

    monkeypatch.setattr(event_store, "LONG_WRITE", 20)
    monkeypatch.setattr(event_store, "insert", slowly)
    with Predictor(original, events=url) as other, ThreadPoolExecutor(1) as pool:
        long = pool.submit(gmtctr.update, original, NAMED[:50], events=url)
        assert begun.wait(60)
        try:
            assert other.add_events(NAMED[50 - overlap :]).added == 10 + overlap
        finally:
            go_on.set()
        assert long.result() == Added(added=50 - overlap, repeated=overlap)
        assert other.add_events(NAMED) == Added(repeated=60)


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small disk cannot be mounted")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_reported_and_pruning_frees_it(small_disk, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    loop.train()
    gmtctr.update("current", loop.LOG[1000:2500], events=(store := small_disk / "events.db"))
    loop.promote("next", events=store)
    request = {"rows": loop.LOG[2500:].to_dict("records")}
    with app_client(tmp_path / "next", events=store) as client:
        with suppress(OSError):
            (small_disk / "other").write_bytes(bytes(2**22))
        assert client.post("/v1/events", json=request).status_code == 503
        assert client.get("/healthz").status_code == 503
        assert "disk is full" in caplog.text
        assert loop.command(f"events prune events={store} run=next") == 0
        wait_until(lambda: client.get("/healthz").is_success)
        assert client.post("/v1/events", json=request).json()["added"] == 100
