import numpy as np
import pytest
from sklearn import metrics as reference

from gmtctr.metrics import auc, calibration_error, grouped_auc, log_loss, summarise


@pytest.mark.parametrize("seed", range(5))
def test_auc_and_log_loss_match_scikit_learn_with_ties(seed):
    random = np.random.default_rng(seed)
    label, score = (
        random.integers(2, size=500, dtype=np.int8),
        random.uniform(0.1, 0.9, 500).round(1),
    )
    assert auc(label, score) == pytest.approx(reference.roc_auc_score(label, score))
    assert log_loss(label, score) == pytest.approx(reference.log_loss(label, score))


def test_grouped_auc_weighs_users_by_rows_and_skips_those_with_one_label():
    user = np.array([1, 1, 2, 2, 2, 3, 3])
    label = np.array([0, 1, 1, 0, 0, 1, 1])
    score = np.array([0.1, 0.2, 0.5, 0.5, 0.9, 0.3, 0.4])
    assert grouped_auc(label, score, user) == pytest.approx((2 * 1 + 3 * 0.25) / 5)
    assert grouped_auc(label[5:], score[5:], user[5:]) is None


def test_calibration_errors_of_opposite_sign_do_not_cancel():
    label, score = np.array([1, 0] * 10), np.repeat([0.2, 0.8], 10)
    assert calibration_error(label, score) == pytest.approx(0.3)
    assert summarise(label, score)["calibration"] == pytest.approx(1)


def test_no_rows_give_no_figures():
    figures = summarise(np.zeros(0, np.int8), np.zeros(0))
    assert (figures["auc"], figures["logloss"], figures["auc_missing"]) == (None, None, "no rows")
