"""Entries are checked before use, and evicted or cleared unless a job is using them."""

import errno
import os
import shutil
import threading
import time
from types import SimpleNamespace

import pytest

from gmtctr.cli import main
from gmtctr.errors import InputError
from gmtctr.storage import cached
from gmtctr.storage.entry import Entry, release_leases

CONTENT = {"a.npy": b"a" * 600, "inner/b.npy": b"b" * 400}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "cache"))
    yield tmp_path / "cache"
    release_leases()


def fetch(key, kind="data"):
    """An entry of 1,000 bytes, and whether it had to be built."""
    built = []

    def build(folder):
        (folder / "inner").mkdir()
        built.extend((folder / name).write_bytes(content) for name, content in CONTENT.items())

    return cached(kind, key, build), bool(built)


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def kept(root):
    return {path.name for path in root.glob("[!.]*/*") if path.is_dir()}


def age(folder, days):
    os.utime(Entry(folder).record, (time.time() - days * 86_400,) * 2)


def overwrite_keeping_size_and_time(folder):
    before = (folder / "a.npy").stat()
    time.sleep(0.02)  # The clock that stamps files ticks every few milliseconds.
    (folder / "a.npy").write_bytes(b"c" * 600)
    os.utime(folder / "a.npy", ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "damage",
    [
        overwrite_keeping_size_and_time,
        lambda folder: (folder / "a.npy").write_bytes(b""),
        lambda folder: (folder / "inner" / "b.npy").unlink(),
        lambda folder: (folder / "stray.npy").touch(),
        lambda folder: [path.unlink() for path in folder.parent.parent.rglob("*.*[ynke]")],
        lambda folder: Entry(folder).record.write_text("[1]"),
        lambda folder: shutil.rmtree(folder.parent),
        lambda folder: shutil.rmtree(folder.parent.parent),
    ],
)
def test_a_damaged_entry_is_built_again_once(root, damage):
    folder, _ = fetch("key")
    damage(folder)
    assert [fetch("key") for _ in range(2)] == [(folder, True), (folder, False)]
    assert files_in(folder) == CONTENT


def test_an_entry_that_was_only_touched_or_moved_is_kept(root, monkeypatch):
    folder, _ = fetch("key")
    os.utime(folder / "a.npy", (0, 0))
    (folder / ".DS_Store").touch()
    assert not fetch("key")[1]
    monkeypatch.setenv("GMTCTR_CACHE", str(shutil.copytree(root, root.with_name("moved"))))
    assert not fetch("key")[1]


def test_the_least_recently_used_entries_are_evicted(root, monkeypatch):
    monkeypatch.setenv("GMTCTR_CACHE_LIMIT", "3KB")
    for days, key in [(3, "monday"), (2, "tuesday"), (1, "wednesday")]:
        age(fetch(key)[0], days)
    fetch("monday"), fetch("thursday")
    assert kept(root) == {"monday", "wednesday", "thursday"}


def test_an_entry_in_use_outlasts_the_limit_and_the_command(root, monkeypatch, capsys):
    monkeypatch.setenv("GMTCTR_CACHE_LIMIT", "1")
    started, done = threading.Event(), threading.Event()
    job = threading.Thread(
        target=lambda: (fetch("theirs"), started.set(), done.wait(60), release_leases())
    )
    job.start()
    try:
        assert started.wait(60)
        fetch("first"), fetch("second")
        assert kept(root) == {"theirs", "second"}
        assert main(["cache", "clear"]) == 0
        assert kept(root) == {"theirs"}
        assert "in use" in capsys.readouterr().out
    finally:
        done.set()
        job.join()
    fetch("third")
    assert kept(root) == {"third"}


def test_a_download_is_evicted_only_after_a_month(root, monkeypatch):
    age(fetch("old", "downloads")[0], 31), age(fetch("recent", "downloads")[0], 29)
    release_leases()
    monkeypatch.setenv("GMTCTR_CACHE_LIMIT", "1")
    fetch("log")
    assert kept(root) == {"recent", "log"}


def test_nightly_entries_do_not_pile_up(root):
    for night in range(18):
        folder = cached("data", f"n{night}", lambda to: (to / "log").write_bytes(bytes(3_000_000)))
        age(folder, 18 - night)
        fetch(f"small{night}", "graphs")
    assert {path.name for path in root.glob("data/*/")} == {"n14", "n15", "n16", "n17"}
    assert len(list(root.glob("graphs/*/"))) == 18


def test_entries_give_way_when_the_disk_is_nearly_full(root, monkeypatch):
    age(fetch("frame", "frames")[0], 4)
    for days, key in [(3, "monday"), (2, "tuesday"), (1, "wednesday")]:
        age(fetch(key)[0], days)

    def usage(path):
        return SimpleNamespace(total=50_000, free=8_500 - 1_000 * len(kept(root)))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    fetch("thursday")
    assert kept(root) == {"frame", "wednesday", "thursday"}  # so a tenth of the disk is free


def test_a_build_that_finds_no_room_is_tried_again_in_an_emptied_cache(root):
    def build(folder):
        if "old" in kept(root):
            raise OSError(errno.ENOSPC, "No space left on device")

    fetch("old"), fetch("in use")
    cached("graphs", "new", build)
    assert kept(root) == {"in use", "new"}


def test_the_command_lists_and_clears_only_what_is_the_caches(root, capsys):
    fetch("log"), fetch("graph", "graphs"), fetch("set", "downloads"), fetch("table", "frames")
    (root / "data" / "mine").mkdir()
    assert main(["cache"]) == 0
    listing = capsys.readouterr().out
    assert all(text in listing for text in ("data/log", "downloads/set", "4.0KB", "50.0GB"))
    for argument, left in [
        ("clear=graphs", {"log", "set", "table"}),
        ("clear", {"set", "table"}),
        ("clear=all", set()),
    ]:
        assert main(["cache", argument]) == 0
        assert kept(root) == left | {"mine"}
    assert main(["cache", "clear=graph"]) == 1
    assert "Did you mean 'graphs'" in capsys.readouterr().err


def test_a_limit_that_is_no_size_is_refused(root, monkeypatch):
    monkeypatch.setenv("GMTCTR_CACHE_LIMIT", "lots")
    with pytest.raises(InputError, match="GMTCTR_CACHE_LIMIT must be a size"):
        fetch("key")
