"""A sequence holds the user's latest visible clicks, and nothing else."""

from dataclasses import replace

import numpy as np
import pytest

from gmtctr.batches.batch import Reads
from gmtctr.data.dataset import NOBODY, TRAIN
from gmtctr.data.fields import PADDING
from gmtctr.features.sequences import latest_clicks
from gmtctr.graph.visibility import Visibility
from tests.batches.snapshot import loader_of
from tests.graph.worlds import RELATIONS, ROLLING, VALID, random_world

READS = Reads(sequence=4)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return random_world(3, hubs=True).build(tmp_path_factory.mktemp("world"), relations=RELATIONS)


def check(built, visibility, sees):
    """Compares every row with a scan of the log. `sees(then, now)` is the rule."""
    log, values = built.dataset.log, built.dataset.entities["item"].values
    found = loader_of(built, READS, visibility).scoring(log, np.arange(len(log))).sequences
    codes, lengths = found.items.categories[:, 0].numpy(), set()
    np.testing.assert_array_equal(codes[: len(log)], values.categories[log.item, 0])
    clicks = (log.label == 1) & (log.user != NOBODY) & (log.item != NOBODY)
    for row, (steps, ages) in enumerate(zip(found.steps.numpy(), found.ages.numpy(), strict=True)):
        own = np.flatnonzero(clicks & (log.user == log.user[row]) & sees(log.time, log.time[row]))
        count = min(len(own), READS.sequence)
        lengths.add(count)
        assert (steps != PADDING).tolist() == [False] * (READS.sequence - count) + [True] * count
        real, latest = steps != PADDING, own[len(own) - count :]
        if visibility.mode == "untimed":
            assert codes[steps[real]].tolist() == values.categories[log.item[latest], 0].tolist()
            assert ages[real].tolist() == list(range(count * 10**6, 0, -(10**6)))
            continue
        assert ages[real].tolist() == (log.time[row] - log.time[latest]).tolist()
        # Clicks that share a time may come in either order.
        allowed = zip(
            log.time[row] - log.time[own], values.categories[log.item[own], 0], strict=True
        )
        assert set(zip(ages[real], codes[steps[real]], strict=True)) <= set(allowed)
    assert lengths == set(range(READS.sequence + 1))


@pytest.mark.parametrize(
    ("visibility", "sees"),
    [
        (ROLLING, lambda then, now: then < now),
        (replace(ROLLING, delay=5), lambda then, now: then < now - 5),
        (Visibility("frozen", VALID), lambda then, now: then < min(now, VALID)),
    ],
    ids=["rolling", "delayed", "frozen"],
)
def test_a_sequence_is_the_latest_visible_clicks(built, visibility, sees):
    check(built, visibility, sees)


def test_an_untimed_log_gives_the_training_clicks_that_come_earlier_in_its_order(tmp_path):
    built = random_world(3, timed=False, hubs=True).build(tmp_path)
    train = built.dataset.log.part == TRAIN
    check(built, Visibility("untimed", 0), lambda then, now: (then < now) & train)


def test_counters_join_the_fields_that_are_not_the_items(built):
    loader = loader_of(built, replace(READS, history=True))
    fields, inputs = loader.scoring(built.dataset.log, np.arange(3)).fields, loader.inputs
    assert {field.owner for field in inputs.fields} == {"user", "context", "history"}
    assert {field.owner for field in inputs.item_fields} == {"item"}
    given = fields.categories.shape[1] + len(fields.lists) + fields.numbers.shape[1]
    assert given == len(inputs.fields)


@pytest.mark.parametrize("chance", [0.0005, 0.02, 0.5, 0.99])
def test_clicks_are_found_behind_long_runs_of_non_clicks(built, chance):
    random, count = np.random.default_rng(0), 50_000
    label = random.random(count) < chance
    signal = np.float32((label - chance) / np.sqrt(chance * (1 - chance)))[:, None]
    block = 2**built.graph.history.sum_shift
    history = built.graph.history._replace(
        start=np.array([0, count]),
        time=np.arange(count),
        other=np.zeros(count, np.int32),
        signal=signal,
        total=signal.cumsum(0, np.float64)[block - 1 :: block].copy(),
    )
    horizon, found = random.integers(count, size=200), np.full((200, 5), -1)
    latest_clicks(history, np.zeros(200, int), horizon, found)
    for own, end in zip(found, horizon, strict=True):
        assert own[own >= 0].tolist() == np.flatnonzero(label[:end])[-5:].tolist()
