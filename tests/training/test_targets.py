"""Several targets from one model, on a simulated funnel."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import gmtctr
from gmtctr.models.heads import HeadSettings, _logit_of_product
from gmtctr.training.base_rates import target_weights
from tests.logs import planted, train_on
from tests.serving.clients import app_client

ROWS = planted(2000)
ROWS["saved"] = (ROWS["price"] > 0.6).astype(int)  # which has nothing to do with the click
ROWS["bought"] = ROWS["click"] * (ROWS["price"] < 0.5)
DATA = {"context": ["surface", "price"], "targets": ["saved", {"name": "bought", "given": "click"}]}
DATA["known"] = ["price"]
SCORES = ["score", "score_saved", "score_bought"]
QUICK = "trainer.max_steps=120", "trainer.learning_rate=0.01", "graph.neighbours=2"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("targets")
    return train_on(ROWS, folder, "model=fm", "head.kind=mmoe", *QUICK, **DATA)[0]


@pytest.mark.parametrize(
    "settings",
    ["fm", "autoint head.kind=ple", "din head.kind=mmoe", "fnn", "gmt", "lightgbm"],
)
def test_each_target_is_learnt_stored_and_scored_again(settings, tmp_path):
    run, metrics = train_on(ROWS, tmp_path, *f"model={settings}".split(), *QUICK, **DATA)
    stored = pd.read_parquet(run / "predictions.parquet")
    assert metrics["test"]["auc"] > 0.75
    for name in ("saved", "bought"):
        area = roc_auc_score(stored[f"label_{name}"], stored[f"score_{name}"])
        assert metrics["test"]["targets"][name]["auc"] == pytest.approx(area)
        assert area > 0.85
    assert (stored["score_bought"] <= stored["score"]).all()
    rows = ROWS[-len(stored) :].drop(columns=["click", "saved", "bought"])
    np.testing.assert_allclose(gmtctr.predict(run, rows)[SCORES], stored[SCORES], 0, 1e-5)


def test_the_product_of_two_probabilities():
    a, b = torch.tensor([[-30.0, 0, 2, 40], [-30, 1, -3, 40]], dtype=torch.float64)
    found = _logit_of_product(a, b)
    np.testing.assert_allclose(found.sigmoid(), a.sigmoid() * b.sigmoid(), rtol=1e-12)
    assert found.isfinite().all()


ITEMS = [{"item": f"i{k}", "price": k / 10, "bid": 1 + k % 3} for k in range(10)]
REQUEST = {"user": "u1", "items": ITEMS, "context": {"surface": "app", "price": 99}}
WEIGHTS = {"click": 1, "bought": 5}


def test_rank_orders_by_weighted_targets_times_a_value(run):
    rows = pd.DataFrame(ITEMS).assign(user="u1", surface="app")
    with gmtctr.Predictor(run) as predictor:
        scores = predictor.score_targets(rows).assign(item=rows["item"])
        scores["utility"] = (scores["score"] + 5 * scores["score_bought"]) * rows["bid"]
        expected = scores.nlargest(4, "utility").reset_index(drop=True)
        ranked = predictor.rank(**REQUEST, top=4, weights=WEIGHTS, value="bid")
        pd.testing.assert_frame_equal(ranked, expected[ranked.columns], check_dtype=False)
        assert list(ranked) == ["item", *SCORES, "utility"]
        plain = predictor.rank("u1", ["i3", ITEMS[4]], {"surface": "app", "price": 0.3})
        assert list(plain) == ["item", *SCORES]
        np.testing.assert_allclose(plain["score"], scores["score"][[4, 3]], 0, 1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": {"bougt": 1}}, "no target 'bougt'. Did you mean 'bought'"),
        ({"weights": {"click": float("nan")}}, "'click' must be a finite number"),
        ({"value": "cost"}, "row 1: no 'cost'"),
        ({"value": "surface"}, "row 1: 'surface' must be a finite number"),
        ({"items": [{"price": 1}]}, "needs its ID under 'item'"),
        ({"items": [{"item": "i1", "user": "u2"}]}, "which user and items give"),
        ({"items": [ITEMS[0], "i1"], "context": {"surface": "app"}}, "row 2: no 'price'"),
    ],
)
def test_a_bad_ranking_request_names_its_fault(run, changes, message):
    with gmtctr.Predictor(run) as predictor, pytest.raises(gmtctr.InputError, match=message):
        predictor.rank(**REQUEST | changes)


def test_the_server_gives_every_target(run):
    request = REQUEST | {"weights": WEIGHTS, "value": "bid"}
    with app_client(run) as client, gmtctr.Predictor(run) as predictor:
        expected = predictor.rank(**request).rename(columns={"item": "items", "score": "scores"})
        assert client.post("/v1/rank", json=request).json() == expected.to_dict("list")
        rows = ROWS[:3][["user", "item", "surface", "price"]]
        answer = client.post("/v1/score", json={"rows": rows.to_dict("records")}).json()
        assert list(answer.values()) == predictor.score_targets(rows).to_numpy().T.tolist()
        assert list(answer) == ["scores", *SCORES[1:]]


def test_onnx_has_an_output_for_each_target(run, tmp_path):
    assert gmtctr.export(run, out=tmp_path / "onnx") < 1e-5
    session = onnxruntime.InferenceSession(tmp_path / "onnx" / "model.onnx")
    assert [output.name for output in session.get_outputs()] == SCORES
    assert json.loads((tmp_path / "onnx" / "inputs.json").read_text())["outputs"] == SCORES


def test_thinning_the_label_s_negatives_is_refused(tmp_path):
    with pytest.raises(gmtctr.InputError, match="would bias the other"):
        train_on(ROWS, tmp_path, "model=fm", "trainer.negative_rate=0.5", **DATA)


def test_a_rare_target_weighs_more_by_the_ratio_of_entropies(load):
    k = np.arange(4000)
    rows = pd.DataFrame({"user": k % 7, "item": k % 9, "time": 1_700_000_000 + k, "click": k % 2})
    rows = rows.assign(like=k % 10 == 0, buy=k % 500 == 0, stay=k % 4 < 2)
    dataset = load(rows, targets=["like", "buy", "stay"])
    ratio = np.log(2) / -(0.1 * np.log(0.1) + 0.9 * np.log(0.9))
    assert target_weights(dataset, HeadSettings()) == pytest.approx([ratio, 5, 1], rel=0.01)
    assert target_weights(dataset, HeadSettings(balance=False, weight=2)) == [2, 2, 2]
