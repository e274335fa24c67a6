import os
import shutil
import tempfile
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_configure(config):
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the cores go to pytest's workers
    # Before any kernel is imported. Name a cache yourself to keep compiled kernels between runs.
    if "GMTCTR_CACHE" not in os.environ:
        cache = os.environ["GMTCTR_CACHE"] = tempfile.mkdtemp(prefix="gmtctr-tests-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


@pytest.fixture(scope="session")
def real_data():
    """A function from a public data set's name to its folder, which skips where that is absent."""

    def find(name):
        if not (SHARED_DATA / name).is_dir():
            pytest.skip(f"the {name} data set is not at {SHARED_DATA}")
        return SHARED_DATA / name

    return find
