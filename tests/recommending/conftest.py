import shutil

import pytest

import gmtctr
from tests.recommending.shop import catalogue, purchases


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A folder with the log, and in `sweep` a run that reads the graph and one that does not."""
    home = tmp_path_factory.mktemp("shop")
    purchases().to_csv(home / "log.csv", index=False)
    catalogue().to_csv(home / "items.csv", index=False)
    data = {"path": home / "log.csv", "user": "user", "item": "item", "time": "time"}
    data["items"] = {"path": home / "items.csv", "key": "item"}
    gmtctr.sweep("model=gmt,lr", "trainer.max_epochs=2", data=data, out=home / "sweep")
    return home


@pytest.fixture
def run(shop, tmp_path):
    """A copy of the GMT run, to which events may be added."""
    return shutil.copytree(shop / "sweep" / "gmt_seed-0", tmp_path / "run")


@pytest.fixture(scope="session")
def predictor(shop):
    with gmtctr.Predictor(shop / "sweep" / "gmt_seed-0") as opened:
        yield opened
