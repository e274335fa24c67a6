import numpy as np
import pyarrow as pa
import pytest

from gmtctr.data import lookup


@pytest.mark.parametrize("count", [20_001, 32_768])
def test_a_search_finds_the_first_place_without_hashing_the_known(monkeypatch, count):
    known = ["", "é", *(f"v{k}" for k in np.random.default_rng(0).integers(count, size=count - 2))]
    asked = [*known[:20], known[-1], min(known[2:]), max(known), "absent", "ü", "v"]
    expected = [known.index(value) if value in known else -1 for value in asked]
    find, values = lookup.Lookup(pa.array(known, pa.large_string())), pa.array(asked)
    values = values.cast(pa.large_string())
    assert find(values).tolist() == expected
    monkeypatch.delattr(lookup, "positions_in")
    assert find(values).tolist() == find(values.dictionary_encode()).tolist() == expected
    assert find(asked).tolist() == expected
    assert find(values[:0]).tolist() == find([]).tolist() == []


def test_values_that_share_a_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(lookup, "hash", len, raising=False)
    find = lookup.Lookup(pa.array(map(str, range(1000))))
    for _ in range(2):
        assert find(pa.array(["0", "7", "x", "512"])).tolist() == [0, 7, -1, 512]
