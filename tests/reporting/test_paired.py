import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from gmtctr.inference.judged import EvaluationRows
from gmtctr.reporting.figures import FIGURES, OF_LISTS
from gmtctr.reporting.paired import difference, resampled
from tests.reporting.reference import redrawn, slow_figure

AUC = FIGURES["auc"]


def resampled_aucs(label, score, user, resamples=400):
    return resampled(EvaluationRows(label, user), score, ["auc"], np.unique(user), resamples)["auc"]


@pytest.mark.parametrize("weighted", [False, True])
def test_a_resample_is_the_figure_of_whole_users_drawn_with_replacement(weighted):
    random, page = np.random.default_rng(1), np.arange(240) % 20
    rows = pd.DataFrame({"page": page, "user": np.where(page < 3, -1 - page, 1 + page % 6)})
    rows = rows.assign(label=(random.random(240) < 0.2).astype(int), score=random.random(240))
    rows["weight"] = random.choice([0.5, 1, 3], 240) if weighted else 1.0
    weight = rows["weight"].to_numpy() if weighted else None
    judged = EvaluationRows(rows["label"].to_numpy(), rows["user"].to_numpy(), page, weight)
    names = [name for name in FIGURES if name not in (*OF_LISTS, "coverage", "proposed_recall")]
    found = resampled(judged, rows["score"].to_numpy(), names, np.unique(rows["user"]), 3)
    samples = [rows, *redrawn(rows, np.random.default_rng(0), 3)]
    for name in names:
        assert found[name] == pytest.approx([slow_figure(name, own) for own in samples]), name


@pytest.mark.parametrize(
    ("name", "ours", "theirs", "mean", "verdict"),
    [
        ("page_mrr", 0.6, 0.5, 0.1, "better"),
        ("logloss", 0.6, 0.5, 0.1, "worse"),
        ("calibration", 0.9, 1.3, -0.2, "better"),
        ("calibration", 0.5, 1.3, 0.2, "worse"),
    ],
)
def test_each_figure_knows_which_way_is_better(name, ours, theirs, mean, verdict):
    gap = difference([np.full(9, ours)], [np.full(9, theirs)], 20, FIGURES[name])
    assert (gap.difference, gap.verdict) == (pytest.approx(mean), verdict)


def test_a_model_cannot_be_told_from_itself():
    aucs = resampled_aucs(np.array([0, 1] * 20), np.linspace(0, 1, 40), np.arange(40) // 2)
    gap = difference([aucs], [aucs], 20, AUC)
    assert (gap.low, gap.difference, gap.high, gap.verdict) == (0, 0, 0, "cannot tell")


def test_one_label_gives_no_difference():
    aucs = resampled_aucs(np.ones(10), np.linspace(0, 1, 10), np.arange(10))
    *numbers, verdict = difference([aucs], [aucs], 10, AUC)
    assert (np.isnan(numbers).all(), verdict) == (True, "")


def test_only_users_with_both_labels_on_a_page_stand_behind_its_figures():
    rows = EvaluationRows(
        np.array([1, 0, 0, 0, 1, 1]), np.array([1, 1, 2, 2, 2, 3]), np.arange(6) // 2
    )
    assert [len(rows.units_behind(name)) for name in ("page_auc", "gauc", "auc")] == [1, 2, 3]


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
        gap = difference(*models, units.max() + 1, AUC)
        hits += gap.low <= truth <= gap.high
    return hits / trials


@pytest.mark.parametrize("seed_spread", [0.0, 0.3])
def test_the_interval_covers_the_truth_about_95_times_in_100(seed_spread):
    assert 0.91 <= coverage(seed_spread) <= 0.99


def test_it_would_not_without_users_or_without_seeds():
    assert coverage(0.0, by_user=False) < 0.9
    assert coverage(0.3, with_seeds=False) < 0.9
