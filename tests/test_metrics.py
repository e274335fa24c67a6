from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics as reference

from gmtctr import metrics
from gmtctr.metrics import auc, calibration_error, group_mean, log_loss, summarise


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
    assert group_mean("gauc", label, score, user) == pytest.approx((2 * 1 + 3 * 0.25) / 5)
    assert group_mean("gauc", label[5:], score[5:], user[5:]) is None


def test_calibration_errors_of_opposite_sign_do_not_cancel():
    label, score = np.array([1, 0] * 10), np.repeat([0.2, 0.8], 10)
    assert calibration_error(label, score) == pytest.approx(0.3)
    assert summarise(label, score)["calibration"] == pytest.approx(1)


def test_no_rows_give_no_figures():
    figures = summarise(np.zeros(0, np.int8), np.zeros(0))
    assert (figures["auc"], figures["logloss"], figures["auc_missing"]) == (None, None, "no rows")


def shuffled_pages(seed, weighted):
    """Pages of about 12 rows, with ties, and some with one label only."""
    random = np.random.default_rng(seed)
    label, score = (random.random(240) < 0.15).astype(np.int8), random.random(240).round(1)
    weight = random.choice([0, 0.5, 1, 3], 240).astype(np.float32) if weighted else None
    return label, score.clip(0.05, 0.95), random.integers(20, size=240) * 7, weight


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("at_a_time", [50, 1000])
def test_figures_of_pages_and_users_match_scikit_learn(weighted, at_a_time, monkeypatch):
    monkeypatch.setattr(metrics, "_GROUPED_ROWS", at_a_time)
    label, score, page, weight = rows = shuffled_pages(at_a_time, weighted)
    weight = np.ones(len(label)) if weight is None else weight
    pages = [(page == number) & (weight > 0) for number in set(page)]
    pages = [(label[own], score[own], weight[own]) for own in pages if len(set(label[own])) == 2]
    aucs = [reference.roc_auc_score(y, s, sample_weight=w) for y, s, w in pages]
    gains = [reference.ndcg_score([y * w], [s], k=10) for y, s, w in pages]
    of_clicks, of_rows = [w[y == 1].mean() for y, _, w in pages], [w.sum() for *_, w in pages]
    assert metrics.summarise_pages(*rows)["pages"] == len(pages) < 20
    assert metrics.page_auc(*rows) == pytest.approx(np.average(aucs, weights=of_clicks))
    assert group_mean("page_ndcg", *rows) == pytest.approx(np.average(gains, weights=of_clicks))
    assert group_mean("gauc", *rows) == pytest.approx(np.average(aucs, weights=of_rows))


def test_mrr_matches_scikit_learn_on_pages_with_one_click():
    random = np.random.default_rng(0)
    label, score = np.eye(6, dtype=np.int8)[random.integers(6, size=30)], random.random((30, 6))
    weight = random.random((30, 6))
    expected = reference.label_ranking_average_precision_score(
        label, score, sample_weight=weight[label == 1]
    )
    found = group_mean(
        "page_mrr", label.ravel(), score.ravel(), np.arange(180) // 6, weight.ravel()
    )
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("label", [[0, 0, 1, 0, 1, 1], [0, 1, 1, 1, 1, 0], [0, 0, 0, 0, 0, 1]])
def test_mrr_is_the_mean_over_every_order_of_tied_rows(label):
    label, score = np.array(label), np.array([9, 5, 5, 5, 5, 1.0])
    orders = [np.lexsort((breaker, -score)) for breaker in permutations(range(6))]
    expected = np.mean([1 / (label[order].argmax() + 1) for order in orders])
    assert group_mean("page_mrr", label, score, np.zeros(6, int)) == pytest.approx(expected)


def test_weighted_figures_match_scikit_learn_and_repeated_rows():
    label, score, _, weight = shuffled_pages(0, weighted=True)
    figures, times = summarise(label, score, weight), (weight * 2).astype(int)
    assert figures["auc"] == pytest.approx(
        reference.roc_auc_score(label, score, sample_weight=weight)
    )
    assert figures["logloss"] == pytest.approx(
        reference.log_loss(label, score, sample_weight=weight)
    )
    repeated = summarise(label.repeat(times), score.repeat(times))
    assert figures == pytest.approx(repeated | {"rows": len(label)})


@pytest.mark.parametrize("rows", [0, 4])
def test_pages_with_one_label_each_give_no_figures(rows):
    label = np.array([0, 0, 1, 1])[:rows]
    figures = metrics.summarise_pages(label, np.ones(rows), page=label)
    assert figures == {"pages": 0, "page_auc": None, "page_ndcg": None, "page_mrr": None}


def test_the_first_item_of_a_page_by_hand():
    label, page = np.array([1, 0, 0, 1, 1, 0, 0]), np.array([0, 0, 1, 1, 2, 2, 2])
    score = np.array([0.9, 0.1, 0.9, 0.1, 0.5, 0.5, 0.1])  # a hit, a miss, and a tie of two
    assert group_mean("page_first", label, score, page) == pytest.approx((1 + 0 + 0.5) / 3)
