import pandas as pd

from tests.logs import hidden_groups, train_on


def test_gmt_ranks_for_users_that_it_never_trained_on(tmp_path):
    rows = hidden_groups()
    run, gmt = train_on(rows, tmp_path / "gmt", "model=gmt", "trainer.max_epochs=2")
    _, deepfm = train_on(rows, tmp_path / "deepfm", "model=deepfm", "trainer.max_epochs=2")

    trained_on = set(rows["user"][: gmt["rows"]["train"]].astype(str))
    assert trained_on.isdisjoint(pd.read_parquet(run / "predictions.parquet")["user"])
    assert 0.8 <= gmt["test"]["auc"] < 0.92
    assert deepfm["test"]["auc"] < 0.56
