import shutil
from contextlib import ExitStack

import pandas as pd
import pytest

from tests.logs import planted, planted_items, train_on
from tests.serving.clients import app_client

LONG_ID = 1234567890123456789


@pytest.fixture(scope="session")
def log():
    """Three rows share each time. One user has an ID that a float cannot hold."""
    rows = planted(600)
    rows["time"] = rows["time"] // 180 * 180
    rows.loc[::7, "user"] = str(LONG_ID)
    rows.loc[560::5, "user"] = "newcomer"
    return rows.assign(seen=rows["surface"] + "|" + rows["item"])


@pytest.fixture(scope="session")
def trained(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    planted_items().to_csv(folder / "items.csv", index=False)
    data = {"context": ["surface", "price", "seen"], "outcomes": ["watched"]}
    return train_on(log, folder, "trainer.max_steps=20", items=folder / "items.csv", **data)[0]


@pytest.fixture(scope="session")
def tested(log, trained):
    """The test rows, with their stored scores."""
    stored = pd.read_parquet(trained / "predictions.parquet")["score"].to_numpy()
    return log[-len(stored) :].assign(stored=stored)


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


@pytest.fixture(scope="session")
def successor(log, tmp_path_factory):
    """Another run that takes the same requests."""
    folder, data = tmp_path_factory.mktemp("successor"), {"context": ["surface", "price", "seen"]}
    return train_on(log, folder, "model=popularity", **data)[0]


@pytest.fixture(scope="session")
def other(tmp_path_factory):
    """A run with other columns."""
    folder = tmp_path_factory.mktemp("other")
    return train_on(planted(100, seed=1), folder, "model=lr", "trainer.max_steps=1")[0]


@pytest.fixture
def connect(run):
    """Starts the app in this process, and gives a client."""
    with ExitStack() as stack:
        yield lambda folder=run, **settings: stack.enter_context(app_client(folder, **settings))
