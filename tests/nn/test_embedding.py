import numpy as np
import pytest

from gmtctr.nn.embedding import EmbeddingSettings, FieldEmbedding
from tests.models.cases import MIXED, random_batch, randomise
from tests.models.loops import Row, Weights


@pytest.mark.parametrize("fields", [MIXED, MIXED[:3], MIXED[3:5], MIXED[5:]])
def test_embeddings_follow_the_equations(fields):
    embedding = randomise(FieldEmbedding(fields, EmbeddingSettings(dim=3)))
    values = random_batch(fields).fields
    expected = [Row(fields, values, i).embed(Weights(embedding.state_dict())) for i in range(5)]
    np.testing.assert_allclose(embedding(values).detach(), expected, atol=1e-12)
