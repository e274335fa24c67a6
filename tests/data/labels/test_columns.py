"""Labels, their times and their windows, in a log with a row for each impression."""

import numpy as np
import pandas as pd
import pytest

from gmtctr import InputError
from gmtctr.data.dataset import OPEN, TEST, TRAIN, UNSCORED, VALID
from gmtctr.data.schema import DataSettings
from gmtctr.data.times import LATEST, SECOND

NAMES = {"user": "user", "item": "item", "time": "time", "label": "buy", "time_format": "s"}
TIMED = NAMES | {"label_time": "buy_time"}
START = 1_700_000_000


def views(delays, rows=100):
    """A view every second, of which row k is bought `delays[k]` seconds later."""
    time = START + np.arange(rows)
    bought = pd.Series({k: time[k] + delay for k, delay in delays.items()}, dtype="Int64")
    table = pd.DataFrame({"user": np.arange(rows) % 7, "item": np.arange(rows) % 5, "time": time})
    return table.assign(buy_time=bought, buy=table.index.isin(delays).astype(int))


def seconds(times):
    return [None if time == LATEST else time // SECOND - START for time in times.tolist()]


def test_a_window_leaves_out_the_last_rows_of_each_part_whatever_their_labels(load):
    dataset = load(views({0: 2, 1: 3, 2: 4, 78: 0, 99: 0}), **TIMED, window="3s")
    log = dataset.log
    # Validation starts at 80 and the test at 90. A label at 80 is not yet visible at 80.
    expected = np.repeat([TRAIN, UNSCORED, VALID, UNSCORED, TEST, UNSCORED], [77, 3, 7, 3, 7, 3])
    assert log.part.tolist() == expected.tolist()
    assert log.is_edge.all()
    assert np.flatnonzero(log.label).tolist() == [0, 1, 78, 99]
    assert seconds(log.label_time[:4]) == [2, 4, 5, 6]
    notes = " ".join(dataset.notes)
    assert "Left out 9 rows whose window of 3s was still open" in notes
    assert "(3 train, 3 valid, 3 test)" in notes
    assert "1 rows turned positive in 'buy' after their window" in notes


def test_with_only_a_window_a_label_arrives_at_its_end(load):
    assert seconds(load(views({1: 0}), **NAMES, window="3s").log.label_time[:2]) == [3, 4]


def test_a_long_window_starts_the_held_out_parts_earlier(load):
    part = load(views({1: 0}), **TIMED, window="20s").log.part
    expected = np.repeat([TRAIN, UNSCORED, VALID, UNSCORED, TEST, UNSCORED], [30, 20, 5, 20, 5, 20])
    assert part.tolist() == expected.tolist()


def test_a_page_is_open_while_any_of_its_rows_is(load):
    rows = views({1: 0}).assign(page=np.arange(100) // 5, user=1)
    assert np.flatnonzero(load(rows, **TIMED, window="2s", page="page").log.part == TRAIN)[-1] == 74


def test_with_no_window_a_part_knows_only_the_labels_that_had_arrived(load):
    rows = views({1: 5, 2: 5, 70: 10, 85: 5, 95: 50}).assign(spent=np.arange(100.0))
    dataset = load(rows, **TIMED, outcomes=["spent"])
    log = dataset.log
    judged, history = log.part != UNSCORED, log.is_edge
    assert np.flatnonzero(log.label[judged]).tolist() == [1, 2, 95]
    assert np.flatnonzero(log.outcomes.numbers[judged, 0]).tolist() == [1, 2, 95]
    assert np.flatnonzero(log.outcomes.numbers[history, 0]).tolist() == [1, 2, 70, 85, 95]
    assert np.flatnonzero(log.label[history]).tolist() == [1, 2, 70, 85, 95]
    assert seconds(log.label_time[history][[0, 1, 70]]) == [None, 6, 80]
    assert "2 positives arrived after their part had ended" in " ".join(dataset.notes)


def test_with_no_window_a_row_shown_after_a_later_part_starts_is_left_out(load):
    rows = views({1: 0, 85: 1}).assign(part=np.repeat(["train", "valid", "test"], [80, 10, 10]))
    rows.loc[85, "part"] = "train"
    dataset = load(rows, **TIMED, split={"column": "part"})
    assert np.flatnonzero(dataset.log.part == UNSCORED).tolist() == [85]
    assert "1 rows that were shown after a later part had started" in " ".join(dataset.notes)
    rows["part"] = np.repeat(["train", "test", "valid"], [80, 10, 10])
    with pytest.raises(InputError, match="Every valid row is shown after a later part"):
        load(rows, **TIMED, split={"column": "part"})


@pytest.mark.parametrize(
    "gap", ["", "0", "-1", "NULL", "NaT", "\\N", "0000-00-00 00:00:00", "5", "9999-12-31"]
)
def test_a_negative_s_time_may_be_any_filler(load, gap):
    rows = views({1: 2}).astype({"buy_time": "string"}).fillna(gap).assign(stay=1)
    rows.loc[2, "buy_time"] = str(START + 3)
    log = load(rows, **TIMED, window="4s", outcomes=["stay"]).log
    assert seconds(log.label_time[:4]) == [4, 3, 3, 7]


def test_further_targets_have_their_own_times_and_windows(load):
    rows = views({0: 1, 1: 4, 76: 1}).assign(click=np.arange(100) % 2, stars=np.arange(100) % 5)
    targets = [
        {"name": "buy", "label_time": "buy_time", "window": "4s"},
        {"name": "liked", "label": "stars", "threshold": 3},
    ]
    dataset = load(rows, **NAMES | {"label": "click"}, targets=targets)
    log = dataset.log
    assert log.label_time is None
    assert (log.part != UNSCORED).all()
    assert log.targets[:5].tolist() == [[1, 0], [1, 0], [0, 0], [0, 1], [0, 1]]
    assert np.flatnonzero(log.targets[:, 0] == OPEN).tolist() == [*np.r_[76:80, 86:90, 96:100]]
    (history,) = dataset.event_relations
    assert (history.name, seconds(history.time)) == ("event.buy", [1, 5, 77])


def test_a_target_may_be_empty_where_what_it_is_given_is_0(load):
    rows = views({1: 0, 2: 0}).assign(kept=pd.Series({1: 1, 2: 0, 3: 1}))
    dataset = load(rows, **NAMES, targets=[{"name": "kept", "given": "buy"}])
    assert np.flatnonzero(dataset.log.targets).tolist() == [1, 3]
    assert "1 rows have 'kept' without 'buy'" in " ".join(dataset.notes)


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (views({3: -1}), {}, "line 5: column 'buy_time' .* before the row's 'time'"),
        (views({3: 1}).assign(buy=1), {}, r"line 2: .* \(99 such rows\), but a positive 'buy'"),
        (views({3: 1}), {"window": "60s"}, "too short for its windows"),
        (views({3: 9}), {"window": "2s"}, "0 in every training row. .*data.window"),
        (views({3: 90}), {}, "No training row had turned positive in 'buy'"),
        (views({3: 1, 4: 90}).assign(x=1), {"targets": ["x"]}, "'x' is 1 in every training row"),
        (views({3: 1}).assign(x=0), {"targets": ["x"]}, "'x' is 0 in every training row"),
        (
            views({3: 1}),
            {"window": "9s", "split": {"dates": [str(START + 80), str(START + 85)]}},
            "leaves no valid rows",
        ),
    ],
)
def test_bad_labels_name_their_fault(load, rows, settings, message):
    with pytest.raises(InputError, match=message):
        load(rows, **TIMED | settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"context": ["Buy Time"]}, "gives away the label's time 'buy_time'"),
        ({"context": ["cart"], "targets": ["cart"]}, "gives away the label 'cart'"),
        ({"position": "buy"}, "holds a label"),
        ({"time": None}, "need data.time"),
        ({"label": None}, "need data.label or data.event"),
        ({"targets": ["buy"]}, "'buy' is a target twice"),
        ({"targets": [{"name": "a", "given": "bye"}]}, "not an earlier target"),
        ({"targets": [{"name": "a", "window": "1h"}], "outcomes": ["a"]}, "out of data.outcomes"),
        ({"positive": ["buy"]}, "need data.event"),
        ({"event": "kind", "impression": ["view"], "positive": ["buy"]}, "come from the events"),
    ],
)
def test_settings_that_would_leak_or_clash_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        DataSettings.parse({"path": "log.csv"} | TIMED | settings, "data")


def test_with_no_window_a_target_cannot_arrive_with_a_negative_that_has_no_time(load):
    """Training would see it as 0 in a pending positive, and as 1 in a negative."""
    rows = views({1: 5, 2: 5, 70: 20}).assign(like=np.isin(np.arange(100), [1, 30, 70]) * 1)
    with pytest.raises(InputError, match=r"line 32: column 'like' .* Give data.window, or"):
        load(rows, **TIMED, targets=["like"])
    for remedy in [
        {"targets": ["like"], "window": "5s"},
        {"targets": [{"name": "like", "window": "1s"}]},
        {"targets": [{"name": "like", "label_time": "time"}]},
    ]:
        assert load(rows, **TIMED, **remedy).log.targets[30, 0] == 1
    rows.loc[30, "buy_time"] = START + 31
    log = load(rows, **TIMED, targets=["like"]).log
    assert np.flatnonzero(log.targets[log.part == TRAIN]).tolist() == [1, 30]
