import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import gmtctr
from gmtctr.runs.calibration import Calibration, platt
from tests.logs import planted, train_on


def test_the_map_is_that_of_a_logistic_regression():
    random = np.random.default_rng(0)
    z, weight = random.normal(-2, 1, 50_000), random.random(50_000)
    label = (random.random(50_000) < expit(0.7 + 1.6 * z)).astype(int)
    theirs = LogisticRegression(C=1e9).fit(z[:, None], label, weight)
    ours = platt(label, expit(z), weight, fit_slope=True)
    assert ours == pytest.approx((theirs.intercept_[0], theirs.coef_[0, 0]), abs=0.01)
    shift, slope = platt(label, expit(z), None, fit_slope=False)
    assert (slope, expit(z + shift).mean()) == pytest.approx((1, label.mean()), abs=1e-4)


def test_maps_compose_and_a_target_stays_below_the_one_it_is_given(tmp_path):
    Calibration.neutral([None, 0]).then(0, 1.0).then(0, -1.0, 2.0).save(tmp_path)
    scores = Calibration.load(tmp_path, [None, 0])(torch.tensor([[0.5, 3], [0.5, -1]]))
    np.testing.assert_allclose(logit(scores.numpy()), [[2, 2], [2, -1]])


def test_rare_clicks_get_scores_of_their_size_from_the_first_step(tmp_path):
    rows = planted(5000).assign(click=(np.arange(5000) % 250 == 7).astype(int))
    means = []
    for base_rate in ("true", "false"):
        settings = "model=deepfm", "trainer.max_steps=1", f"head.base_rate={base_rate}"
        run, _ = train_on(rows, tmp_path / base_rate, *settings)
        means.append(pd.read_parquet(run / "predictions.parquet")["score"].mean())
        assert not (run / "correction.json").exists()  # two validation clicks are too few
    assert means[0] == pytest.approx(0.004, rel=0.3)
    assert means[1] > 0.1


@pytest.mark.parametrize("model", ["fm", "lightgbm"])
def test_scores_follow_the_validation_rows_and_never_the_test_rows(model, tmp_path):
    rows, late = planted(3000), np.arange(3000) >= 2400
    rows["click"] *= ~late | (np.arange(3000) % 2 == 0)  # the click rate halves after training
    settings = f"model={model}", "trainer.max_steps=40", "visibility=frozen"
    run, metrics = train_on(rows, tmp_path / "a", *settings)
    assert metrics["valid"]["calibration"] == pytest.approx(1, abs=0.001)
    assert metrics["test"]["calibration"] == pytest.approx(1, abs=0.25)
    stored = pd.read_parquet(run / "predictions.parquet")["score"]
    np.testing.assert_allclose(gmtctr.predict(run, rows[2700:])["score"], stored, 0, 1e-5)
    raw = train_on(rows, tmp_path / "b", *settings, "head.calibrate=false")[1]
    assert raw["test"]["calibration"] > 1.5
    rows.loc[2700:, "click"] = 1 - rows["click"]
    other, _ = train_on(rows, tmp_path / "c", *settings)
    assert pd.read_parquet(other / "predictions.parquet")["score"].equals(stored)
