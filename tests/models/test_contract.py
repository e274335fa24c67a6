"""What every config in conf/model must do."""

import numpy as np
import pandas as pd
import pytest
import torch

import gmtctr
from gmtctr.cli import main
from gmtctr.config.compose import compose_job, config_names
from gmtctr.data.dataset import TRAIN
from gmtctr.experiments.job import open_loader
from gmtctr.models.base import Network
from gmtctr.runs.fitted import build_model
from gmtctr.training.step import Stepper
from tests.logs import COLUMNS, planted, planted_items, train_on

ROWS = planted()


@pytest.fixture(scope="module", params=config_names("model"))
def model(request):
    return request.param


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    items = tmp_path_factory.mktemp("tables") / "items.csv"
    planted_items().to_csv(items, index=False)
    return {"context": ["surface", "price"], "outcomes": ["watched"], "items": str(items)}


@pytest.fixture(scope="module")
def trained(model, data, tmp_path_factory):
    steps = 40 if compose_job({"model": model}).reads().history else 120  # counters speak at once
    quick = (f"model={model}", f"trainer.max_steps={steps}", "trainer.learning_rate=0.005")
    rows = 32 if model == "gmt_paper" else 128  # whose rows cost thirty times as much
    quick += (f"trainer.batch_size={rows}", "trainer.validations_per_epoch=1")
    return train_on(ROWS, tmp_path_factory.mktemp(model), *quick, **data)


def test_it_learns_a_planted_signal(trained):
    assert trained[1]["test"]["auc"] > 0.75


def test_the_saved_run_repeats_its_scores_in_any_batch(trained):
    stored = pd.read_parquet(trained[0] / "predictions.parquet")["score"].to_numpy()
    rows = ROWS[-len(stored) :].drop(columns=["click", "watched"])
    backwards = gmtctr.predict(trained[0], rows[::-1])["score"][::-1]
    np.testing.assert_allclose(backwards, stored, atol=1e-5)
    np.testing.assert_allclose(gmtctr.predict(trained[0], rows[:1])["score"], stored[:1], atol=1e-5)


def test_unseen_values_and_empty_histories_give_probabilities(trained):
    rows = pd.DataFrame(
        {
            "user": ["stranger", "", "u1", "u1"],
            "item": ["novelty", "i21", "i2", "i2"],
            "time": [1_800_000_000, 1_800_000_000, 1_600_000_000, None],
            "surface": ["watch", "", "app", "app"],
            "price": [1e12, None, -5, 0.5],
        }
    )
    assert gmtctr.predict(trained[0], rows)["score"].between(0, 1, inclusive="neither").all()


def test_the_commands_work_on_the_four_basic_columns_and_a_seed_repeats(model, tmp_path):
    log, scored = tmp_path / "log.csv", tmp_path / "scored.csv"
    ROWS[["user", "item", "time", "click"]][:400].to_csv(log, index=False)
    data = [
        f"data.{key}={value}" for key, value in {"path": log, "time": "time", **COLUMNS}.items()
    ]
    for run in (tmp_path / "a", tmp_path / "b"):
        assert main(["train", f"model={model}", *data, "trainer.max_steps=3", f"out={run}"]) == 0
    first, second = (pd.read_parquet(tmp_path / run / "predictions.parquet") for run in "ab")
    assert first["score"].tolist() == second["score"].tolist()
    assert main(["predict", f"run={run}", f"input={log}", f"output={scored}"]) == 0
    scores = pd.read_csv(scored)["score"]
    assert scores.between(0, 1, inclusive="neither").sum() == 400
    np.testing.assert_allclose(scores[-len(first) :], first["score"], atol=1e-5)


def test_every_parameter_gets_a_gradient_and_every_kind_of_step_works(model, data, trained):
    columns = {"path": str(trained[0].parent / "log.csv"), "time": "time", **COLUMNS, **data}
    job = compose_job({"model": model} | {f"data.{key}": value for key, value in columns.items()})
    loader, _, _ = open_loader(job)
    torch.manual_seed(0)
    network = build_model(job.model, loader.inputs)
    if not isinstance(network, Network):
        assert trained[1]["parameters"] > 0
        return
    stepper, rows = Stepper(network, job.trainer), loader.dataset.log.rows_of(TRAIN)
    stepper.step(loader.training(rows[-1:], 0, None))
    stepper.step(loader.training(rows[-64:], 0, None))
    assert [
        name for name, p in network.named_parameters() if p.grad is None or not p.grad.any()
    ] == []

    batch = loader.training(rows[-64:], 0, None)
    for change in ({"precision": "bfloat16"}, {"sparse_updates": True}):
        exact = stepper.loss(batch).item()  # of the weights as the last step left them
        other = Stepper(network, job.trainer.model_copy(update=change))
        assert other.loss(batch).item() == pytest.approx(exact, rel=0.2)
        other.step(batch)
