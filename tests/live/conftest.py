import shutil
from itertools import count

import pytest

from tests.live.planted_run import trained


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("live"))


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


@pytest.fixture(params=["sqlite", "postgres"])
def new_store(request, tmp_path):
    """A function that gives the address of another store."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database
    return (tmp_path / f"events{number}.db" for number in count()).__next__


@pytest.fixture
def store(new_store):
    return new_store()
