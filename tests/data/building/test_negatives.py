import numpy as np
import pandas as pd
import pytest

from gmtctr.data.building.negatives import sample_negatives
from gmtctr.data.dataset import TEST, TEST_ROWS, TRAIN, UNSCORED, Dataset
from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError
from tests.data.samples import COLUMNS, START, logged, ten_rows

TIMES = pytest.mark.parametrize("time", ["time", None], ids=["timed", "untimed"])


def no_preferences(count=8000):
    """Users pick blindly among items, which keep arriving; pairs often repeat."""
    random = np.random.default_rng(0)
    item = random.integers(250, size=count)
    one_off = random.random(count) < 0.05
    return pd.DataFrame(
        {
            "user": random.integers(150, size=count),
            "item": np.where(one_off, 1000 + np.arange(count), item),
            "time": START + np.arange(count) // 4,
            "page": random.choice(list("pqr"), count),
        }
    )


def frame(dataset):
    log = dataset.log
    names = ("time", "user", "item", "label", "part", "is_edge")
    return pd.DataFrame({name: getattr(log, name) for name in names})


def seen_before(rows, key):
    first = rows[rows.is_edge].groupby(key).time.min().rename("first")
    return rows.join(first, on=key)["first"] < rows.time


def draw(time, user, item, **negatives):
    data = DataSettings(path="", **COLUMNS | {"label": None}, negatives=negatives)
    time, user, item = map(np.array, (time, user, item))
    return sample_negatives(data, time, user, item, np.ones(len(time), bool), time)


@TIMES
@pytest.mark.parametrize("sampler", ["popularity", "uniform"])
def test_history_does_not_give_the_label_away(load, time, sampler):
    log = no_preferences()
    if sampler == "uniform":  # uniform negatives rightly tell popular items from one-offs
        log["item"] = np.random.default_rng(1).integers(600, size=len(log))
    rows = frame(load(log, label=None, time=time, negatives={"sampler": sampler}))
    for key in (["item"], ["user", "item"]):
        rows["seen"] = seen_before(rows, key)
        for part in (rows[rows.part == TRAIN], rows[rows.part > TRAIN]):
            shares = part.groupby("label").seen.mean()
            variance = 2 * part.seen.var() / part.label.sum()
            assert abs(shares[1] - shares[0]) <= 3 * variance**0.5


@TIMES
def test_negatives_follow_their_positives(load, time):
    log = no_preferences(2000)
    dataset = load(log, label=None, time=time, context="page", negatives={"per_positive": 2})
    rows = frame(dataset).assign(page=dataset.log.context.categories[:, 0])
    positives, negatives = rows[rows.label == 1], rows[rows.label == 0]
    shared, scored = ["user", "time", "page", "part"], positives[positives.part != UNSCORED]
    assert len(positives) == len(log)
    np.testing.assert_array_equal(negatives[shared], scored[shared].to_numpy().repeat(2, axis=0))
    assert not negatives.is_edge.any()
    assert positives.is_edge.sum() == (2000 if time else 1600)

    assert negatives.merge(positives, on=["user", "item", "time"]).empty
    assert negatives.merge(positives, on=["user", "item"]).empty == (time is None)
    assert f"{len(positives) - len(scored):,} positives could not have" in dataset.notes[0]
    assert "not click probabilities" in dataset.notes[0]


def test_a_worked_case():
    # Row 2 may draw only item 2; row 3 has a new item; rows 4 to 6 leave their user nothing.
    drawn = draw([0, 0, 1, 1, 2, 2, 2], [1, 1, 1, 2, 3, 3, 3], [1, 2, 1, 3, 1, 2, 3])
    assert drawn.scored.tolist() == [False, False, True, False, False, False, False]
    assert (drawn.positive.tolist(), drawn.item.tolist()) == ([2] * 3, [2] * 3)


@pytest.mark.parametrize(("sampler", "share"), [("popularity", 0.75), ("uniform", 0.5)])
def test_shares_of_the_draws(sampler, share):
    drawn = draw([0] * 5 + [1], [1] * 6, [1, 1, 1, 2, 3, 3], sampler=sampler, per_positive=4000)
    assert (drawn.item == 1).mean() == pytest.approx(share, abs=0.025)


def test_the_offset_undoes_the_chance_of_each_draw():
    # Before the last row, item 1 has 3 of 5 positives, and is one of 3 items. The two windows of
    # latest positives hold all five.
    drawn = draw([0] * 5 + [1], [1] * 6, [1, 1, 1, 2, 3, 3], per_positive=4000)
    chance = {1: 3 * 3 / 5 + 1 / 3, 2: 3 * 1 / 5 + 1 / 3}
    np.testing.assert_allclose(np.exp(-drawn.offset[6:]), [chance[k] for k in drawn.item], 1e-6)
    assert (drawn.item == 1).mean() == pytest.approx(chance[1] / sum(chance.values()), abs=0.025)


def test_test_rows_show_the_drawn_items(prepared):
    folder = prepared(no_preferences(1000), path="log.parquet", label=None)
    dataset, given = Dataset.load(folder), pd.read_parquet(folder / TEST_ROWS)
    assert sorted(given["#row"]) == dataset.log.rows_of(TEST).tolist()
    assert given.item.tolist() == np.array(logged(dataset, "item"), int)[given["#row"]].tolist()
    assert given.label.mean() == 0.25


def test_the_data_seed_fixes_the_draws(load):
    first, again, other = (
        load(no_preferences(500), label=None, seed=seed, name=name).log.item.tolist()
        for seed, name in ((0, "a"), (0, "b"), (1, "a"))
    )
    assert first == again != other


def test_a_log_with_nothing_to_draw(load):
    with pytest.raises(InputError, match=r"no negatives can be drawn.*data\.label"):
        load(ten_rows(item=list("abcdefghij")), label=None)


@TIMES
def test_a_negative_has_its_own_items_brand_and_its_positives_page(load, time):
    rows = no_preferences()
    sale = np.random.default_rng(1).random(len(rows)) < 0.1
    rows = rows.assign(brand=[f"b{k % 7}" for k in rows["item"]], price=rows["item"] % 50 + sale)
    dataset = load(rows, label=None, time=time, context=["brand", "page", "price"])
    log = dataset.log
    brand, page = log.context.categories.T[:2]
    assert pd.Series(brand).groupby(log.item).nunique().max() == 1
    negative = np.flatnonzero(log.label == 0)
    np.testing.assert_array_equal(page[negative], page[negative - 1])
    assert dataset.settings.context == ("brand", "page")
