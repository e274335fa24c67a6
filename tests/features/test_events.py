"""The block `events`, against a count of the events one by one."""

from dataclasses import replace

import numpy as np
import pytest

from gmtctr.features.counters import RowCounters
from gmtctr.graph.sampling.sampler import roots_of
from gmtctr.graph.store.history import Context
from tests.graph.late import graph_of, with_label_times
from tests.graph.worlds import ROLLING, random_world


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return random_world(0).build(tmp_path_factory.mktemp("world"), relations=["item.tags"])


def columns(dataset, recipe, delay=0):
    graph, log = graph_of(dataset, recipe), dataset.log
    counters = RowCounters(dataset, graph, ["events"])
    roots = roots_of(graph, replace(ROLLING, delay=delay), log.user, log.item, log.time)
    values = counters(roots, Context.of(log.context, slice(None)))
    return dict(zip(counters.names, values.T, strict=True)), graph.history.scale


@pytest.mark.parametrize("delay", [0, 4])
def test_each_kind_is_counted_for_the_user_the_item_and_the_pair(built, delay):
    dataset = with_label_times(built.dataset, 0)
    log, (found, (short, span)) = dataset.log, columns(dataset, built.recipe, delay)
    assert len(found) == 12
    for events in dataset.relations[-2:]:
        user, item = log.user[:, None] == events.source, log.item[:, None] == events.target
        age = log.time[:, None] - events.time
        for owner, own in {"user": user, "item": item, "user.pair": user & item}.items():
            count = (own & (age > delay)).sum(axis=1)
            latest = np.where(own & (age > delay), age, np.inf).min(axis=1)
            scaled = np.minimum(np.log1p(latest / short) / np.log1p(span / short), 1.2)
            expected = {"count": np.log1p(count) / 2, "recency": (2.5 - 2 * scaled) * (count > 0)}
            assert count.max() > 1
            for name, values in expected.items():
                np.testing.assert_allclose(found[f"{owner}.{events.name}.{name}"], values, 1e-6)


def test_a_log_with_no_events_gets_no_columns(built):
    assert columns(built.dataset, built.recipe)[0] == {}
