import shutil

import numpy as np
import pytest

import gmtctr
from tests.logs import planted, planted_items

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="session")
def logged():
    """A log whose names and values would be markup or formulas, if they were not kept as text."""
    rows = planted(1000)
    noise = np.random.default_rng(1).normal(0, 0.2, len(rows))
    even = rows["item"].str[1:].astype(int) % 2 == 0
    rows = rows.assign(live=(0.25 + 0.5 * even + noise).clip(0.01, 0.99).round(4))
    rows["user"] = HOSTILE + rows["user"]
    rows["surface"] = rows["surface"].replace("web", HOSTILE)
    return rows.rename(columns={"surface": HOSTILE})


@pytest.fixture(scope="session")
def trained(tmp_path_factory, logged):
    folder = tmp_path_factory.mktemp("reporting")
    logged.to_csv(folder / "log.csv", index=False)
    planted_items().to_csv(folder / "items.csv", index=False)
    data = {"root": folder, "path": "log.csv", "items": "items.csv", "name": "=shop|<b>"}
    data |= {"user": "user", "item": "item", "time": "time", "label": "click"}
    data |= {"context": [HOSTILE], "keep": ["price"], "baseline_score": "live"}

    def train(name, *overrides):
        gmtctr.train("trainer.max_steps=30", *overrides, data=data, out=folder / "runs" / name)

    train("gmt", "model=gmt", "graph.neighbours=6")
    for seed in (0, 1):
        train(f"fm-{seed}", "model=fm", "features.history=true", f"seed={seed}")
    for orders in (10, 2):
        train(f"interhat-{orders}", "model=interhat", f"model.orders={orders}")
    train("autoint", "model=autoint")
    return folder / "runs"


@pytest.fixture
def runs(trained, tmp_path):
    """A copy that a test may add to."""
    return shutil.copytree(trained, tmp_path / "my runs")
