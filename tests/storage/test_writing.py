"""A limit on the size of files stands in for a full disk: it needs no privilege."""

import multiprocessing
import resource
import signal
from contextlib import contextmanager

import duckdb
import pytest

from gmtctr.data.dataset import Dataset
from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError
from gmtctr.experiments.prepare import prepare
from gmtctr.graph.recipe import GraphSettings
from gmtctr.graph.store.build import cached_graph
from gmtctr.io import chunks
from gmtctr.io.reader import open_reader
from gmtctr.io.settings import FileSettings
from gmtctr.storage import cached, scratch_folder
from tests.logs import COLUMNS, planted

FULL = r"No room to write .*cache: File too large\. Free some space, or set GMTCTR_CACHE"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "cache"))
    return lambda: {p.name for p in tmp_path.glob("cache/[!.]*/*") if p.suffix != ".lock"}


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("chunk", [400, 2**20])
@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_full_disk_is_named_and_leaves_nothing(cache, tmp_path, monkeypatch, chunk, name):
    monkeypatch.setattr(chunks, "CHUNK", chunk)
    getattr(planted(), f"to_{name[4:]}")(tmp_path / name, index=False)
    data = DataSettings.parse({"path": str(tmp_path / name), "time": "time", **COLUMNS})
    with pytest.raises(OSError, match=FULL), room_for(10_000):
        prepare(data)
    assert not cache()

    folder = prepare(data)
    dataset = Dataset.load(folder)
    whole = cached_graph(folder, dataset, GraphSettings())
    with pytest.raises(OSError, match=FULL), room_for(20_000):
        cached_graph(folder, dataset, GraphSettings(non_clicks=False))
    assert cache() == {folder.name, whole.name}


def test_the_reader_spills_to_the_cache_and_names_what_it_lacks(cache, tmp_path, monkeypatch):
    path = tmp_path / "log.parquet"
    duckdb.sql("SELECT md5(range::VARCHAR) AS x FROM range(1000000)").write_parquet(str(path))

    def read():
        with open_reader({}) as reader:
            table = reader.read([path], FileSettings(path=""), ["x"])
            return len(table), any((reader.scratch / "spill").glob("*"))

    monkeypatch.setenv("GMTCTR_READER_MEMORY", "40MB")
    assert read() == (1_000_000, True)
    with pytest.raises(OSError, match=FULL), room_for(100_000):
        read()
    for memory, message in [("1MB", "to more than 1MB"), ("lots", "must be a size")]:
        monkeypatch.setenv("GMTCTR_READER_MEMORY", memory)
        with pytest.raises(InputError, match=message):
            read()
    assert not cache()


def build_for_ever(started):
    def build(folder):
        with scratch_folder():
            started.set()
            signal.pause()

    cached("data", "slow", build)


@pytest.mark.parametrize("next_key", ["slow", "another"])
def test_drafts_of_a_killed_process_are_cleared_but_not_before(cache, next_key):
    context = multiprocessing.get_context("fork")
    started = context.Event()
    process = context.Process(target=build_for_ever, args=[started])
    process.start()
    try:
        assert started.wait(60)
        cached("data", "quick", lambda folder: None)
        assert len(cache() - {"quick"}) == 2
    finally:
        process.kill()
        process.join()
    cached("data", next_key, lambda folder: None)
    assert cache() == {"quick", next_key}


def test_a_folder_that_another_process_deletes_meanwhile_stops_no_build(cache, tmp_path, vanishing):
    (tmp_path / "cache" / "theirs").mkdir(parents=True)
    vanishing(tmp_path / "cache" / "theirs")
    cached("data", "quick", lambda folder: None)
    assert cache() == {"quick"}
    assert not (tmp_path / "cache" / "theirs").exists()
