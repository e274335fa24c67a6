"""Training on logs with pages, positions and weights. All of them are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import spearmanr

import gmtctr
from gmtctr.config.compose import compose_job
from gmtctr.data.dataset import TRAIN
from gmtctr.experiments.job import open_loader
from gmtctr.training.distributed.process_group import ProcessGroup
from gmtctr.training.feeding.order import RowOrder
from tests.logs import COLUMNS, train_on


def pages(count, size, seed=0):
    random, page = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    user, item = random.integers(30, size=count)[page], random.integers(12, size=count * size)
    rows = pd.DataFrame({"page": page, "user": user, "item": item})
    return rows.assign(time=1_700_000_000 + 60 * page), random


def second_cheapest(count=700):
    """Each page has its own level of prices, so a price alone says little."""
    rows, random = pages(count, 4)
    rows["price"] = (random.random(count)[rows["page"]] + random.random(len(rows)) / 4).round(4)
    return rows.assign(click=(rows.groupby("page")["price"].rank(method="first") == 2).astype(int))


@pytest.mark.parametrize(("size", "rate"), [(1, 1), (3, 1), (2, 0.5)])
def test_each_page_goes_whole_to_one_step_of_one_rank(size, rate, tmp_path):
    rows = second_cheapest(100)
    rows["time"] += np.arange(len(rows)) % 4 * 100  # so that pages overlap in the log
    rows.to_csv(tmp_path / "log.csv", index=False)
    data = {"path": str(tmp_path / "log.csv"), "time": "time", "page": "page", **COLUMNS}
    settings = {"model": "fm", "trainer.negative_rate": rate}
    job = compose_job(settings | {f"data.{key}": value for key, value in data.items()})
    loader = open_loader(job)[0]
    orders = [RowOrder(loader, job.trainer, 0, ProcessGroup(rank, size)) for rank in range(size)]
    parts = [own.rows_of(step)[0] for own in orders for step in range(own.epoch_steps)]
    log, seen = loader.dataset.log, np.concatenate(parts)
    assert len(set(seen)) == len(seen) == orders[0].epoch_rows == 80 + 240 * rate
    assert (log.part[seen] == TRAIN).all()
    assert sum(len(set(log.page[part])) for part in parts) == 80


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    runs = {}

    def train(*settings):
        if settings not in runs:
            folder, data = tmp_path_factory.mktemp("pages"), {"page": "page", "context": "price"}
            quick = "trainer.max_steps=80", "trainer.learning_rate=0.01", "graph.neighbours=2"
            quick += "features.blocks=[tally]", "trainer.averaging=0"
            runs[settings] = train_on(second_cheapest(), folder, *quick, *settings, **data)
        return runs[settings]

    return train


@pytest.mark.parametrize("model", ["gmt", "lightgbm"])
def test_seeing_the_other_candidates_pays_where_the_choice_is_relative(model, trained):
    alone, together = (trained(f"model={name}")[1]["test"] for name in (model, f"{model}_page"))
    assert together["page_auc"] > alone["page_auc"] + 0.2


@pytest.mark.parametrize("model", ["gmt_page", "lightgbm_page"])
def test_a_page_scores_alike_in_any_order_by_any_route(model, trained, caplog):
    run = trained(f"model={model}")[0]
    stored = pd.read_parquet(run / "predictions.parquet")["score"]
    rows = second_cheapest()[-len(stored) :].assign(expected=stored.to_numpy())
    rows = rows.sample(frac=1, random_state=0).drop(columns="click")
    for given in (rows, rows.drop(columns="page")):
        np.testing.assert_allclose(gmtctr.predict(run, given)["score"], rows["expected"], 0, 1e-5)
    page = rows[rows["page"] == 690]
    with gmtctr.Predictor(run) as predictor:
        np.testing.assert_allclose(predictor.score(rows), rows["expected"], 0, 1e-5)
        items, context = page[["item", "price"]].to_dict("records"), {"time": page["time"].min()}
        ranked = predictor.rank(page["user"].min(), items, context)
        np.testing.assert_allclose(ranked["score"], np.sort(page["expected"])[::-1], 0, 1e-5)
        assert "trained on pages" not in caplog.text
        predictor.rank(1, items * 5)
        assert "trained on pages of 4 to 4 rows, and is given a page of 20" in caplog.text
        with pytest.raises(gmtctr.InputError, match="at most 1,000"):
            predictor.rank(1, items * 251)


def test_gmt_scores_a_row_alike_whatever_shares_its_page(trained):
    run, metrics = trained("model=gmt")
    stored = pd.read_parquet(run / "predictions.parquet")["score"]
    rows = second_cheapest()[-len(stored) :]
    np.testing.assert_allclose(gmtctr.predict(run, rows[::5])["score"], stored[::5], 0, 1e-5)
    best = max(point["page_auc"] for point in metrics["curve"])
    assert metrics["valid"]["page_auc"] == pytest.approx(best)


def poor_items_first():
    """An item's number is its appeal. The old ranker had it backwards, and slots matter more."""
    rows, random = pages(1500, 6)
    noisy = rows["item"] + random.normal(0, 3, len(rows))
    rows["slot"] = noisy.groupby(rows["page"]).rank().astype(int)
    chance = expit(1.5 + 0.2 * rows["item"] - 0.9 * rows["slot"])
    return rows.assign(click=(random.random(len(rows)) < chance).astype(int))


@pytest.mark.parametrize("model", [["model=fm", "trainer.max_steps=400"], ["model=lightgbm"]])
def test_the_position_recovers_the_true_order_and_scoring_does_not_read_it(model, tmp_path):
    rows, asked = poor_items_first(), pd.DataFrame({"user": 1, "item": np.arange(12)})
    found = {}
    for name, data in {"blind": {}, "aware": {"position": "slot"}}.items():
        run, metrics = train_on(rows, tmp_path / name, *model, page="page", **data)
        scores = gmtctr.predict(run, asked)["score"]
        found[name] = spearmanr(scores, asked["item"]).statistic
    assert found["blind"] < 0 < 0.8 < found["aware"]
    assert gmtctr.predict(run, asked.assign(slot=np.arange(12)))["score"].equals(scores)
    assert metrics["test"]["calibration"] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("model", ["fm", "lightgbm"])
def test_a_row_counts_by_its_weight(model, tmp_path):
    rows, random = pages(1000, 2)
    rows["click"] = random.integers(2, size=len(rows))
    rows["w"] = np.where(rows["click"] == rows["item"] % 2, 9, 1)  # odd items' clicks weigh more
    settings = f"model={model}", "trainer.max_steps=120", "trainer.learning_rate=0.03"
    only_ids = ["model.ids=true", "model.counters=false"] * (model != "fm")
    run, _ = train_on(rows, tmp_path, *settings, *only_ids, weight="w")
    scores = gmtctr.predict(run, pd.DataFrame({"user": 1, "item": np.arange(12)}))["score"]
    assert (scores[::2].mean(), scores[1::2].mean()) == pytest.approx((0.1, 0.9), abs=0.1)


def test_a_ranking_objective_orders_pages_and_still_gives_probabilities(trained, tmp_path):
    test = trained("model=lightgbm_page", "model.objective=lambdarank")[1]["test"]
    assert test["page_auc"] > 0.9
    assert test["calibration"] == pytest.approx(1, abs=0.1)
    with pytest.raises(gmtctr.InputError, match=r"add data\.page"):
        train_on(second_cheapest(50), tmp_path, "model=lightgbm", "model.objective=lambdarank")
