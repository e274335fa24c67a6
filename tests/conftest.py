import os
import shutil
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="let the tests see this machine's GPUs")


def pytest_configure(config):
    if not config.getoption("--gpu"):  # Most tests expect the CPU, where a seed repeats exactly.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # A script's background job starts with SIGINT ignored, and so would the processes that the
    # tests start and interrupt. A handler, unlike SIG_IGN, is not inherited.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the cores go to pytest's workers
    # Only a power cut could tell. Syncing files, and then deleting them, took a sixth of the time.
    os.fsync = os.fstat
    # Before any kernel is imported. Name a cache yourself to keep compiled kernels between runs.
    if "GMTCTR_CACHE" not in os.environ:
        cache = os.environ["GMTCTR_CACHE"] = tempfile.mkdtemp(prefix="gmtctr-tests-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    config.pluginmanager.import_plugin("tests.data.fixtures")
    config.pluginmanager.import_plugin("tests.own_package")
    config.pluginmanager.import_plugin("tests.postgres")
    config.pluginmanager.import_plugin("tests.services")
    os.environ.update(config.pluginmanager.get_plugin("tests.services").NO_CALLS)


@pytest.fixture(scope="session")
def real_data():
    """A function from a public data set's name to its folder, which skips where that is absent."""

    def find(name):
        if not (SHARED_DATA / name).is_dir():
            pytest.skip(f"the {name} data set is not at {SHARED_DATA}")
        return SHARED_DATA / name

    return find


@pytest.fixture
def vanishing(monkeypatch):
    """Has paths deleted just after their folder is listed, as another process might."""
    doomed, scandir = [], os.scandir

    @contextmanager
    def listing(folder):
        with scandir(folder) as found:
            entries = list(found)
        for path in [path for path in doomed if path.parent == Path(folder)]:
            doomed.remove(path)
            path.rmdir() if path.is_dir() else path.unlink()
        yield entries

    def doom(*paths):
        doomed.extend(paths)
        monkeypatch.setattr(
            os, "scandir", lambda folder: listing(folder) if doomed else scandir(folder)
        )

    return doom
