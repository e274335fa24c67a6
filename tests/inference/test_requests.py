"""A ranking whose context has come before is read without a table, and must get the same scores."""

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.inference import requests
from tests.logs import planted, train_on

ROWS = planted()
USER, ITEMS = ROWS["user"][0], ROWS["item"].unique()[:5].tolist()
SURFACES = ROWS["surface"].unique().tolist()


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run, _ = train_on(ROWS, folder, "trainer.max_steps=20", context=["surface"])
    with gmtctr.Predictor(run) as opened:
        yield opened


def assert_ranked_as_scored(predictor, user, items, context):
    rows = pd.DataFrame({"item": pd.Series(items, dtype=object), "user": user, **context})
    expected = np.sort(predictor.score(rows))[::-1]
    for _ in range(2):
        ranked = predictor.rank(user, items, context)
        np.testing.assert_allclose(ranked["score"], expected, atol=1e-6)


@pytest.mark.parametrize("user", [USER, f" {USER} ", "stranger", 7, 7.0, "", None])
@pytest.mark.parametrize("items", [ITEMS, [f"{ITEMS[0]} ", ITEMS[1]], ["é", 3, None, "new"], []])
def test_any_spelling_of_ids_is_ranked_as_it_is_scored(predictor, user, items):
    for surface in (*SURFACES, 1, True, None):
        assert_ranked_as_scored(predictor, user, items, {"surface": surface})


def test_a_requests_time_is_not_taken_from_an_earlier_request(predictor):
    for time in ROWS["time"][[100, 1400, 100]].tolist():
        assert_ranked_as_scored(predictor, USER, ITEMS, {"surface": SURFACES[0], "time": time})


def test_a_known_context_needs_no_table_and_sees_what_has_been_added(predictor, monkeypatch):
    context = {"surface": SURFACES[0]}
    before = predictor.rank("late", ["fresh", *ITEMS], context)
    events = ROWS[-5:].assign(user="late", item=["fresh", *ITEMS[:4]], click=1)
    predictor.add_events(events)
    assert_ranked_as_scored(predictor, "late", ["fresh", *ITEMS], context)
    monkeypatch.delattr(requests.RankRequest, "table")
    after = predictor.rank("late", ["fresh", *ITEMS], context | {"request": "unread"})
    assert not np.allclose(before["score"], after["score"])


def test_only_so_many_contexts_are_kept(predictor, monkeypatch):
    monkeypatch.setattr(requests, "_CONTEXTS", 3)
    for surface in range(10):
        predictor.rank(USER, ITEMS, {"surface": surface})
    assert len(predictor._scorer._read._contexts) <= 3


@pytest.mark.parametrize("source", ["user", "item"])
def test_context_that_is_derived_from_an_id_is_not_taken_from_another(tmp_path, source):
    derive = {"digit": {"source": source, "pattern": r"(\d)$"}}
    run, _ = train_on(ROWS, tmp_path, "trainer.max_steps=5", context=["digit"], derive=derive)
    with gmtctr.Predictor(run) as opened:
        for user in ("u1", "u2"):
            assert_ranked_as_scored(opened, user, ITEMS, {})
