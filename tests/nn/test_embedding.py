from dataclasses import replace

import numpy as np
import pytest
import torch

from gmtctr.data.fields import NUMERIC_BOUND
from gmtctr.nn.embedding import EmbeddingSettings, FieldEmbedding
from tests.models.cases import MIXED, random_batch, randomise
from tests.models.loops import Row, Weights

ENCODERS = ["linear", "buckets", "autodis"]


def embed_numbers(numbers, **settings):
    """The table, and the embedding of each number, for a single numeric field."""
    fields = MIXED[-1:]
    embedding = randomise(FieldEmbedding(fields, EmbeddingSettings(**settings)))
    column = torch.as_tensor(numbers, dtype=torch.float64).unsqueeze(1)
    values = replace(random_batch(fields, len(column)).fields, numbers=column)
    return embedding.table, embedding(values).squeeze(1)


@pytest.mark.parametrize("numeric", ENCODERS)
@pytest.mark.parametrize("fields", [MIXED, MIXED[:3], MIXED[3:5], MIXED[5:]])
def test_embeddings_follow_the_equations(fields, numeric):
    settings = EmbeddingSettings(dim=3, numeric=numeric)
    embedding = randomise(FieldEmbedding(fields, settings))
    values, weights = random_batch(fields).fields, Weights(embedding.state_dict())
    expected = [Row(fields, values, index, settings).embed(weights) for index in range(5)]
    np.testing.assert_allclose(embedding(values).detach(), expected, atol=1e-12)


@pytest.mark.parametrize("numeric", ENCODERS)
def test_numbers_beyond_the_bound_are_clamped(numeric):
    _, beyond = embed_numbers([-np.inf, -2, 2, 1e30], numeric=numeric)
    _, at = embed_numbers([-NUMERIC_BOUND] * 2 + [NUMERIC_BOUND] * 2, numeric=numeric)
    assert torch.equal(beyond, at)


def test_buckets_hold_equal_shares_of_evenly_spread_numbers():
    numbers = np.linspace(-NUMERIC_BOUND, NUMERIC_BOUND, 100)
    table, e = embed_numbers(numbers, numeric="buckets", buckets=5)
    assert torch.equal(e, table.repeat_interleave(20, dim=0))


def test_autodis_weighs_its_buckets_equally_at_the_lowest_number():
    table, e = embed_numbers([-NUMERIC_BOUND], numeric="autodis")
    torch.testing.assert_close(e[0], table.mean(0))


def test_autodis_picks_one_bucket_when_cold():
    table, e = embed_numbers([0.5], numeric="autodis", temperature=1e-6)
    assert (table - e).norm(dim=1).min() < 1e-9


def test_autodis_adds_no_parameters_without_numbers():
    embedding = FieldEmbedding(MIXED[:3], EmbeddingSettings(numeric="autodis"))
    assert list(embedding.state_dict()) == ["table"]
