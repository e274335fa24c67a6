"""A click that names its request labels that request alone."""

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.inference.evaluation import with_input
from gmtctr.inference.scorer import Scorer
from tests.data.samples import START

EVENTS = {"user": "user", "item": "item", "time": "time", "page": "request", "label": None}
EVENTS |= {"event": "kind", "impression": ["view"], "positive": ["click"], "window": "5m"}


def visits(count=300):
    """Each visit shows the same two items three times. A click may come after the next page."""
    random, row = np.random.default_rng(0), np.arange(6 * count)
    visit, page = row // 6, row // 2
    shown = pd.DataFrame({"request": page, "user": visit % 20, "item": visit % 7 + 7 * (row % 2)})
    shown = shown.assign(time=START + 3600 * visit + 20 * (page % 3), kind="view")
    label = random.random(len(row)) < 0.25
    clicks = shown[label].assign(kind="click")
    clicks["time"] += random.integers(1, 60, len(clicks))
    return pd.concat([shown, clicks]).sort_values("time", ignore_index=True), label


def test_training_labels_the_named_request(load):
    lines, label = visits()
    log = load(lines, **EVENTS).log
    assert (
        log.label.reshape(-1, 2).sum(axis=1).tolist() == label.reshape(-1, 2).sum(axis=1).tolist()
    )


@pytest.mark.parametrize("request_of_click", [None, "own"])
def test_a_click_that_names_no_impression_labels_its_pair(load, request_of_click):
    lines = visits()[0].astype({"request": object})
    by_pair = load(lines, **EVENTS | {"page": None}).log.label
    lines.loc[lines.kind == "click", "request"] = request_of_click
    np.testing.assert_array_equal(load(lines, **EVENTS).log.label, by_pair)


def test_added_events_and_evaluation_follow_the_same_rule(tmp_path):
    lines, label = visits()
    cut = START + 3600 * 200 + 41  # the last page of a visit is stored, and its clicks come later
    data = {"path": lines[lines.time < cut], **EVENTS}
    gmtctr.train("model=popularity", data=data, out=tmp_path / "early")
    later = lines[lines.time >= cut]
    scorer = Scorer(tmp_path / "early")
    judged = with_input(scorer, later, scorer.trained)[1].label
    scorer.close()
    assert judged.sum() == label[6 * 201 :].sum()

    with gmtctr.Predictor(tmp_path / "early") as predictor:
        for _, part in later.groupby(np.random.default_rng(0).integers(4, size=len(later))):
            predictor.add_events(part)
        merged = predictor._scorer.snapshot()
        log = merged.dataset.log
        assert log.label[log.is_edge].sum() == label.sum()
        asked = pd.DataFrame({"user": 1, "item": range(14), "time": lines.time.max() + 1})
        live = predictor.score(asked)
    np.testing.assert_allclose(live, gmtctr.predict(tmp_path / "early", asked).score)
