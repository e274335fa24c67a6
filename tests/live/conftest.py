import shutil

import pytest

from tests.live.planted_run import trained


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("live"))


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")
