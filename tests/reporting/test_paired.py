import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from gmtctr.reporting.paired import difference, resampled_aucs


def test_a_resample_is_the_auc_of_whole_users_drawn_with_replacement():
    random = np.random.default_rng(1)
    user, label, score = (
        np.arange(200) % 25,
        random.integers(2, size=200),
        random.random(200).round(1),
    )
    copies = np.bincount(np.random.default_rng(0).integers(25, size=25), minlength=25)
    expected = [
        roc_auc_score(label, score),
        roc_auc_score(label, score, sample_weight=copies[user]),
    ]
    assert resampled_aucs(label, score, user, resamples=1) == pytest.approx(expected)


def test_a_model_cannot_be_told_from_itself():
    aucs = resampled_aucs(np.array([0, 1] * 20), np.linspace(0, 1, 40), np.arange(40) // 2)
    gap = difference([aucs], [aucs], 20)
    assert (gap.low, gap.mean, gap.high, gap.verdict) == (0, 0, 0, "cannot tell")


def test_one_label_gives_no_difference():
    aucs = resampled_aucs(np.ones(10), np.linspace(0, 1, 10), np.arange(10))
    assert difference([aucs], [aucs], 10) is None


def coverage(seed_spread, by_user=True, with_seeds=True, trials=200):
    """How often the interval holds the true difference, when skill varies by user and by seed."""
    random, users, rows, skills = np.random.default_rng(0), 60, 15, (1.2, 1.0)
    # A positive outscores a negative by a normal amount: skill ± user ± seed ± two rows' noise.
    truth = np.subtract(*norm.cdf(np.array(skills) / np.sqrt(0.6**2 + seed_spread**2 + 2)))
    user, hits = np.repeat(np.arange(users), rows), 0
    units = user if by_user else np.arange(len(user))
    for _ in range(trials):
        label, models = random.integers(2, size=len(user)), []
        for skill in skills:
            fit, noise = skill + random.normal(0, 0.6, users)[user], random.normal(size=len(user))
            scores = [label * (fit + random.normal(0, seed_spread)) + noise for _ in range(3)]
            aucs = [resampled_aucs(label, score, units, resamples=80) for score in scores]
            models.append(aucs if with_seeds else [np.mean(aucs, axis=0)])
        gap = difference(*models, units.max() + 1)
        hits += gap.low <= truth <= gap.high
    return hits / trials


@pytest.mark.parametrize("seed_spread", [0.0, 0.3])
def test_the_interval_covers_the_truth_about_95_times_in_100(seed_spread):
    assert 0.91 <= coverage(seed_spread) <= 0.99


def test_it_would_not_without_users_or_without_seeds():
    assert coverage(0.0, by_user=False) < 0.9
    assert coverage(0.3, with_seeds=False) < 0.9
