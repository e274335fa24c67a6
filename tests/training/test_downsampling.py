import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.training.feeding.downsampling import thinned
from tests.logs import train_on

CHANCE = {"dull": 0.05, "bright": 0.3}


@pytest.fixture(scope="module")
def rows():
    random, count = np.random.default_rng(0), 30_000
    item = random.choice(list(CHANCE), count)
    click = random.random(count) < np.vectorize(CHANCE.get)(item)
    return pd.DataFrame({"user": "u", "item": item, "click": click.astype(int)})


def assert_true_chances(run):
    scores = gmtctr.predict(run, pd.DataFrame({"user": "u", "item": list(CHANCE)}))["score"]
    np.testing.assert_allclose(scores, list(CHANCE.values()), rtol=0.25)


def test_every_click_is_kept_and_the_same_number_of_others():
    label, rows = np.tile([1, 0, 0, 0, 0], 20), np.arange(10, 60)
    drawn = [thinned(rows, label, 0.25, np.random.default_rng(seed)) for seed in range(2)]
    for kept in drawn:
        assert np.bincount(label[kept]).tolist() == [10, 10]
        assert set(kept) <= set(rows)
    assert drawn[0].tolist() != drawn[1].tolist()


@pytest.mark.parametrize("model", ["fm", "lightgbm"])
@pytest.mark.parametrize(("theirs", "ours"), [(1, 0.2), (0.2, 1), (0.5, 0.4)])
def test_scores_are_the_chances_before_any_thinning(tmp_path, rows, model, theirs, ours):
    kept = (rows["click"] == 1) | (np.random.default_rng(1).random(len(rows)) < theirs)
    settings = "trainer.learning_rate=0.02", "trainer.monitor=logloss", "trainer.embedding_prior=0"
    settings += ("head.calibrate=false",)  # or the few validation rows would set the level
    own = ["model.counters=false", "model.ids=true"] if model == "lightgbm" else []
    run, metrics = train_on(
        rows[kept],
        tmp_path,
        f"model={model}",
        f"trainer.negative_rate={ours}",
        *settings,
        *own,
        negative_rate=theirs,
    )
    assert_true_chances(run)
    # The test rows are thinned as the log is, and so is the log loss that they can have.
    share = rows[kept].groupby("item")["click"].transform("mean")
    entropy = -(share * np.log(share) + (1 - share) * np.log(1 - share)).mean()
    assert metrics["test"]["logloss"] == pytest.approx(entropy, abs=0.03)


def test_calibration_keeps_the_chances_of_a_thinned_log(tmp_path, rows):
    kept = (rows["click"] == 1) | (np.random.default_rng(1).random(len(rows)) < 0.2)
    settings = (
        "model=lightgbm",
        "model.counters=false",
        "model.ids=true",
        "trainer.negative_rate=0.5",
    )
    assert_true_chances(train_on(rows[kept], tmp_path, *settings, negative_rate=0.2)[0])
