import numpy as np
import pandas as pd
import pytest
import torch

from gmtctr import InputError
from tests.logs import planted, random_labels, train_on


def test_training_stops_early_and_restores_the_best_weights(tmp_path):
    overfit = ("trainer.learning_rate=0.01", "trainer.monitor=logloss", "trainer.patience=3")
    _, metrics = train_on(
        random_labels(3000), tmp_path, "model=deepfm", "head.calibrate=false", *overfit
    )
    losses = [point["logloss"] for point in metrics["curve"]]
    assert int(np.argmin(losses)) == len(losses) - 4
    assert metrics["valid"]["logloss"] == pytest.approx(min(losses))


def test_a_long_epoch_is_validated_several_times(tmp_path):
    settings = ("model=lr", "trainer.batch_size=10", "trainer.max_epochs=1")
    _, metrics = train_on(planted(2000), tmp_path, *settings)
    assert [point["epoch"] for point in metrics["curve"]] == [0.25, 0.5, 0.75, 1.0]


def test_a_loss_that_is_not_finite_names_the_step_and_leaves_nothing(tmp_path):
    with pytest.raises(InputError, match=r"not finite at step \d+"):
        train_on(planted(), tmp_path, "model=deepfm", "trainer.learning_rate=1e30")
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


def test_held_out_rows_with_one_label_give_no_auc_but_a_run(tmp_path):
    rows = planted()
    rows.loc[1200:, "click"] = 0
    _, metrics = train_on(rows, tmp_path, "model=lr", "trainer.max_epochs=2")
    assert metrics["test"]["auc"] is None
    assert "one label" in metrics["test"]["auc_missing"]
    assert metrics["test"]["logloss"] > 0


def test_the_order_of_a_timed_log_decides_nothing(tmp_path):
    rows, scores = planted(), []
    for name, lines in (("sorted", rows), ("shuffled", rows.sample(frac=1, random_state=0))):
        run, _ = train_on(lines, tmp_path / name, "trainer.max_steps=10")
        scores.append(pd.read_parquet(run / "predictions.parquet"))
    pd.testing.assert_frame_equal(*scores, check_exact=True)


def test_another_seed_gives_other_scores_for_the_same_rows(tmp_path):
    tables = []
    for seed in (0, 1):
        settings = ("model=deepfm", "trainer.max_steps=5", f"seed={seed}")
        run, _ = train_on(planted().drop(columns="time"), tmp_path / str(seed), *settings)
        tables.append(pd.read_parquet(run / "predictions.parquet"))
    pd.testing.assert_frame_equal(*(table.drop(columns="score") for table in tables))
    assert (tables[0]["score"] != tables[1]["score"]).all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("model", ["gmt", "autoint"])
def test_cuda_learns_too(tmp_path, model):
    _, metrics = train_on(planted(), tmp_path, f"model={model}", "trainer.device=cuda")
    assert metrics["test"]["auc"] > 0.75
