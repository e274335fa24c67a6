"""Text and vectors from training to serving, on simulated articles that are each shown once."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
import torch

import gmtctr
from gmtctr.config.compose import compose_job, config_names
from gmtctr.data.dataset import Dataset
from gmtctr.experiments.job import open_loader
from gmtctr.metrics import auc
from gmtctr.models.base import Network
from gmtctr.runs.fitted import build_model
from gmtctr.simulation.articles import article_tables
from gmtctr.simulation.settings import SimulatorSettings
from tests.models.cases import TABULAR
from tests.serving.clients import app_client

WORLD = SimulatorSettings(world="articles", rows=3000, rows_per_user=150, click_rate=0.33)
LOG, ARTICLES = article_tables(WORLD, seed=0).values()
ARTICLES["embedding"] = ARTICLES.embedding.map(json.loads)
COLUMNS = {"user": "user_id", "item": "article_id", "time": "time", "label": "click"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The last article is not in the table. The log has a vector of its own, which is noise."""
    folder = tmp_path_factory.mktemp("articles")
    noise = np.random.default_rng(0).normal(size=(len(LOG), 3)).tolist()
    LOG.assign(session=noise).to_parquet(folder / "log.parquet")
    ARTICLES[:-1].to_parquet(folder / "most.parquet")
    files = {"root": str(folder), "path": "log.parquet", "items": "most.parquet"}
    return files | COLUMNS | {"context": ["session"], "text": ["title"], "vector_width": 16}


def test_only_content_tells_who_clicks():
    assert LOG.article_id.is_unique
    assert auc(LOG.click.to_numpy(), LOG.chance.to_numpy()) == pytest.approx(0.9, abs=0.02)
    assert LOG.groupby("user_id").chance.mean().std() < 0.05


@pytest.mark.parametrize("column", ["embedding", "title", None])
def test_trees_learn_from_either_form_and_not_without(data, column, tmp_path):
    items = {"path": "most.parquet", "features": [column] if column else []}
    own = data | {"items": items, "text": [column] if column == "title" else []}
    found = gmtctr.train("model=lightgbm", "model.trees=40", data=own, out=tmp_path / "run")
    assert (found["test"]["auc"] > 0.8) if column else (found["test"]["auc"] < 0.6)


def test_retraining_takes_in_added_content_even_if_it_outnumbers_the_files(data, tmp_path):
    own = data | {"path": LOG[:300], "context": [], "items": ARTICLES[:40]}
    gmtctr.train("model=lr", "trainer.max_steps=2", data=own, out=tmp_path / "run")
    with gmtctr.Predictor(tmp_path / "run") as predictor:
        predictor.add_entities("item", ARTICLES[40:400])
        predictor.add_events(LOG[300:900])
    gmtctr.retrain(run=tmp_path / "run", out=tmp_path / "new", min_rows=10)
    items = Dataset.load(tmp_path / "new/data").entities["item"]
    assert [vectors.any(axis=1).sum() for vectors in items.values.vectors] == [400, 400]
    assert {items.text(node)["title"] for node in range(901)} == {"", *ARTICLES.title[:400]}


def test_every_network_reads_every_vector(data):
    """Of the tabular models, those that embed a field in more than the usual way."""
    tabular = ["lr", "ffm", "fnn", "fgcnn"]
    for name in sorted({*config_names("model")} - {*TABULAR} | {*tabular}):
        job = compose_job({"model": name} | {f"data.{key}": value for key, value in data.items()})
        if name == "popularity" or job.model.architecture == "lightgbm":
            continue
        loader = open_loader(job)[0]
        torch.manual_seed(0)
        network = build_model(job.model, loader.inputs)
        assert isinstance(network, Network)
        network(loader.training(np.arange(2000, 2016), 0, None)).logits.sum().backward()
        used = [
            p.grad is not None and p.grad.any()
            for key, p in network.named_parameters()
            if "projections" in key
        ]
        assert len(used) >= 3, name
        assert all(used), name


def test_gmt_learns_and_a_posted_item_scores_as_one_from_the_files(data, tmp_path):
    quick = ("model=gmt", "trainer.max_steps=25", "trainer.learning_rate=0.005")
    assert gmtctr.train(*quick, data=data, out=tmp_path / "run")["test"]["auc"] > 0.8
    # A twin of the last article but one, which is first shown in the row that is asked about.
    known, row = ARTICLES.iloc[-2].to_dict(), LOG.iloc[-2]
    asked = {"user_id": row.user_id, "time": int(row.time), "session": None}
    rows = [asked | {"article_id": raw} for raw in (known["article_id"], "twin", "blank")]

    def scores(client):
        return client.post("/v1/score", json={"rows": rows}).json()["scores"]

    def post(client, *items):
        return client.post("/v1/entities", json={"kind": "item", "rows": items})

    with app_client(tmp_path / "run") as client:
        before = scores(client)
        twin, blank = (
            known | {"article_id": "twin"},
            {"article_id": "blank", "title": "", "embedding": None},
        )
        refused = post(client, twin, twin | {"article_id": "short", "embedding": [0.5, 1]})
        assert "row 2: column 'embedding' has a vector of 2" in refused.json()["detail"]
        assert scores(client) == before
        assert post(client, twin, blank).json()["added"] == 2
        after = scores(client)
    assert after[1] == pytest.approx(before[0], abs=0.02)
    assert abs(after[1] - before[1]) > 0.05
    assert after[2] == pytest.approx(before[2], abs=1e-6)
    again = gmtctr.predict(tmp_path / "run", pd.DataFrame(rows))["score"]
    np.testing.assert_allclose(again, after, atol=1e-6)


def test_init_from_turns_the_weights_to_the_new_components(data, tmp_path):
    own = data | {"context": [], "text": [], "vector_width": 48}
    own["items"] = {"path": "most.parquet", "features": ["embedding"]}
    quick = "model=lr", "trainer.max_steps=30"
    gmtctr.train(
        *quick, "trainer.learning_rate=0.05", data=own | {"path": LOG[:1000]}, out=tmp_path / "a"
    )
    still = "trainer.learning_rate=1e-9", f"init_from={tmp_path / 'a'}"
    gmtctr.train(*quick, *still, data=own, out=tmp_path / "b")
    rows = LOG[1500:1600].assign(user_id="")
    old, new = (gmtctr.predict(tmp_path / run, rows)["score"] for run in "ab")
    assert np.corrcoef(old, new)[0, 1] > 0.99


def test_init_from_a_run_that_read_vectors_as_categories_says_how_to_go_on(tmp_path):
    items = ARTICLES[:300].assign(printed=ARTICLES.embedding.map(str)).drop(columns="title")
    own = COLUMNS | {"path": LOG[:300], "items": items}
    quick = "model=lr", "trainer.max_steps=2"
    with pytest.MonkeyPatch.context() as patch:  # as the first release guessed
        patch.setattr("gmtctr.data.codecs.fields.holds_vectors", lambda table, column: False)
        gmtctr.train(*quick, data=own | {"items": items[:-1]}, out=tmp_path / "a")
    again = *quick, f"init_from={tmp_path / 'a'}"
    with pytest.raises(gmtctr.InputError, match="read as categories") as refusal:
        gmtctr.train(*again, data=own, out=tmp_path / "b")
    remedy = shlex.split(str(refusal.value).rpartition(" add ")[2])
    gmtctr.train(*again, *remedy, data=own, out=tmp_path / "c")
