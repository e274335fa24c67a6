"""Counters that are kept in the cache are those that each batch would compute."""

import pandas as pd
import pytest

import gmtctr
from gmtctr.batches import stored_counters
from gmtctr.features.counters import RowCounters
from tests.logs import COLUMNS, planted


@pytest.mark.parametrize("time", ["time", None])
def test_they_change_no_score_and_are_computed_once_for_all_seeds(time, tmp_path, monkeypatch):
    planted().to_csv(tmp_path / "log.csv", index=False)
    data = COLUMNS | {"path": tmp_path / "log.csv", "time": time}

    def scores(name, seed):
        gmtctr.train("model=lightgbm", "model.trees=20", seed=seed, data=data, out=tmp_path / name)
        return pd.read_parquet(tmp_path / name / "predictions.parquet")

    plain = scores("plain", 1)
    monkeypatch.setattr(stored_counters, "LEAST_ROWS", 0)
    scores("first", 0)
    computed, compute = [], RowCounters.__call__

    def counting(counters, roots, context):
        computed.append(len(roots.node))
        return compute(counters, roots, context)

    monkeypatch.setattr(RowCounters, "__call__", counting)
    pd.testing.assert_frame_equal(scores("second", 1), plain)
    assert sum(computed) < 1200  # only for a stale history, and not for the training rows
