"""The similarity mask with co-clicks, against sets of clicks."""

from math import sqrt

import numpy as np
import pytest

from gmtctr.features.masks import MaskBuilder
from gmtctr.graph.recipe import SimilaritySettings
from gmtctr.graph.sampling.sampler import Sampler, roots_of
from tests.graph.worlds import RELATIONS, ROLLING, random_world


@pytest.mark.parametrize("hubs", [False, True])
def test_the_cosine_of_visible_clicks_is_added_to_that_of_the_features(tmp_path, hubs):
    built = random_world(1, hubs=hubs).build(tmp_path, relations=RELATIONS)
    graph, log, rows = built.graph, built.dataset.log, slice(None, None, 20)
    history, first = graph.history, graph.nodes.first
    roots = roots_of(graph, ROLLING, log.user[rows], log.item[rows], log.time[rows], 0, 0)
    found = Sampler(graph, built.recipe)(roots)
    plain, mixed = (
        MaskBuilder(graph, ["similarity"], SimilaritySettings(co_clicks=weight))(
            found, roots.horizon
        )[:, 0]
        for weight in (0, 1.5)
    )

    def clicks(node, horizon):
        if node >= first[2]:
            return set()
        filed = history.row[history.start[node] : history.start[node + 1]]
        latest = [k for k in filed if log.time[k] < horizon][-64:]
        role, ends = ("item", log.item) if node < first[1] else ("user", log.user)
        return {(role, ends[k]) for k in latest if log.label[k] and ends[k]}

    expected = plain.copy()
    for row, horizon in enumerate(roots.horizon):
        sets = [clicks(node, horizon) for node in found.node[row, : found.size[row]]]
        for i, j in np.ndindex(len(sets), len(sets)):
            if shared := len(sets[i] & sets[j]):
                expected[row, i, j] += 1.5 * shared / sqrt(len(sets[i]) * len(sets[j]))
    np.testing.assert_allclose(mixed, expected.clip(max=1), atol=1e-6)
    assert (mixed > plain + 0.1).any()
