"""On random labels there is nothing to learn, so any skill is a leak."""

import numpy as np
import pytest

from gmtctr.graph.visibility import Visibility
from tests.logs import random_labels, train_on


def standard_errors_from_chance(metrics, page=1):
    """Rows that share a label count as one."""
    half = metrics["rows"]["test"] / page / 2
    return (metrics["test"]["auc"] - 0.5) / np.sqrt((2 * half + 1) / (12 * half * half))


def train(rows, folder, model):
    settings = (*model.split(), "trainer.max_epochs=3")
    return train_on(rows, folder, *settings, outcomes=["outcome"])[1]


READERS_OF_HISTORY = ["model=gmt", "model=lightgbm", "model=deepfm features.history=true"]
READERS_OF_HISTORY += ["model=din model.length=3"]


@pytest.mark.parametrize("model", READERS_OF_HISTORY)
@pytest.mark.parametrize(("timed", "page"), [(True, 1), (False, 1), (True, 4)])
def test_random_labels_cannot_be_predicted(tmp_path, model, timed, page):
    rows = random_labels(page=page)
    metrics = train(rows if timed else rows.drop(columns="time"), tmp_path, model)
    assert abs(standard_errors_from_chance(metrics, page)) < 3


@pytest.mark.parametrize("sampler", ["nodewise", "metapath", "hgsampling"])
def test_no_sampler_leaks(tmp_path, sampler):
    metrics = train(random_labels(page=4), tmp_path, f"graph={sampler}")
    assert abs(standard_errors_from_chance(metrics, 4)) < 3


@pytest.mark.parametrize("page", [1, 4])
@pytest.mark.parametrize(
    "model",
    [
        "model=gmt",
        "model=gmt model.counters=false model.node_features=[roles]",
        "model=bst model.length=3",
    ],
)
def test_the_check_fails_when_equal_times_are_visible(tmp_path, monkeypatch, model, page):
    # Times are integers, so `time < horizon + 1` is `time <= horizon`.
    strict = Visibility.horizons
    monkeypatch.setattr(Visibility, "horizons", lambda self, times: strict(self, times) + 1)
    metrics = train(random_labels(page=page), tmp_path, model)
    assert standard_errors_from_chance(metrics, page) > 3
    assert metrics["test"]["auc"] > 0.9
