"""The last bit of a counter decides nothing, and is the same on every CPU where it can be."""

import numba
import numpy as np
import pytest

import gmtctr
from gmtctr.features.counters import RowCounters
from gmtctr.features.rows.content import _dot
from tests.logs import planted, train_on


def halved(sums):
    return sums[0] if len(sums) == 1 else halved(np.add(*np.split(sums, 2)))


DOT = numba.njit(_dot)


@pytest.mark.parametrize("width", [3, 4, 23, 64])
def test_a_cosines_products_are_added_in_a_fixed_order(width):
    vectors = np.random.default_rng(0).normal(size=(30, width)).astype(np.float32)
    for other in range(30):
        rest, total = vectors[0] * vectors[other], np.float32(0)
        for lanes in (16, 4, 1):
            whole, rest = np.split(rest, [len(rest) // lanes * lanes])
            total += halved(sum(whole.reshape(-1, lanes), np.zeros(lanes, np.float32)))
        assert DOT(vectors, 0, other) == total


@pytest.mark.parametrize("rounding", [True, False])
def test_trees_ignore_noise_in_the_last_bit_of_a_counter(rounding, tmp_path, monkeypatch):
    """In training, the noise gives the label away, so trees split on it if they can."""
    rows, real, noise = planted(600), RowCounters.__call__, np.zeros(600, np.float32)
    rows["time"] = 1_700_000_000 + np.arange(600)

    def with_noise(counters, roots, context):
        found = real(counters, roots, context)
        found[:, 0] = 1 + noise.take(roots.time // 10**6 - 1_700_000_000, mode="clip")
        return found

    monkeypatch.setattr(RowCounters, "__call__", with_noise)
    noise[:] = 4e-7 * rows["click"]
    settings = "model=lightgbm", "model.trees=10", f"model.rounding={rounding}"
    run = train_on(rows, tmp_path, *settings)[0]
    before = gmtctr.predict(run, rows[-60:])["score"]
    noise[:] = 0
    assert gmtctr.predict(run, rows[-60:])["score"].equals(before) == rounding
