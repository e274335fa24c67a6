"""Counters that are kept in the cache are those that each batch would compute."""

import pandas as pd
import pytest

from gmtctr.batches import stored_counters
from gmtctr.features.counters import RowCounters
from tests.logs import planted, train_on


@pytest.mark.parametrize("time", ["time", None])
def test_they_change_no_score_and_are_computed_once_for_all_seeds(time, tmp_path, monkeypatch):
    def scores(name, seed):
        job = "model=lightgbm", "model.trees=20", f"seed={seed}"
        run = train_on(planted(), tmp_path / name, *job, time=time)[0]
        return pd.read_parquet(run / "predictions.parquet")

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
