import shutil
from contextlib import ExitStack

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from gmtctr.inference.predictor import Predictor
from gmtctr.serving.app import build_app
from gmtctr.serving.service import Service
from gmtctr.serving.settings import ServerSettings
from tests.logs import planted, planted_items, train_on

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


@pytest.fixture
def connect(run):
    """Starts the app in this process, and gives a client, whose `service` is the app's."""
    with ExitStack() as stack:

        def start(token=None, warm=True, folder=run, until=None, delay=None, **limits):
            service = Service(Predictor(folder, until=until, delay=delay))
            if warm:
                service.warm_up().result()
            app = build_app(service, ServerSettings(**limits), token)
            client = TestClient(app, "http://127.0.0.1", raise_server_exceptions=False)
            client.service = service
            return stack.enter_context(client)

        yield start
