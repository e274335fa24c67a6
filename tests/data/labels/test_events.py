"""A raw event log, against attribution done one impression at a time."""

import numpy as np
import pandas as pd
import pytest

from gmtctr import InputError
from gmtctr.data.dataset import UNSCORED
from gmtctr.data.times import SECOND
from tests.late_logs import EVENTS, START, random_events


@pytest.mark.parametrize("window", [None, 30])
def test_an_impression_is_positive_from_its_pair_s_first_positive_event(load, window):
    lines = random_events(600)
    dataset = load(lines.sample(frac=1, random_state=0), **EVENTS, window=window and f"{window}s")
    expected, bought = [], lines[lines["event"] == "buy"]
    for view in lines[lines["event"] == "view"].itertuples():
        own = bought["time"][(bought["user"] == view.user) & (bought["item"] == view.item)]
        times = own[own.between(view.time, view.time + (window or np.inf))]
        expected.append((view.user, view.item, view.time, times.min() if len(times) else 0))
    log, ids = dataset.log, [np.array(dataset.entities[role].ids) for role in ("user", "item")]
    arrives = log.label * (log.label_time // SECOND)
    found = pd.DataFrame([ids[0][log.user], ids[1][log.item], log.time // SECOND, arrives]).T
    assert sorted(found[log.is_edge].itertuples(index=False, name=None)) == sorted(expected)
    assert 0.1 < log.label.mean() < 0.95
    counts = {r.name: len(r.time) for r in dataset.event_relations}
    assert counts == {f"event.{k}": (lines["event"] == k).sum() for k in ("buy", "cart")}


def test_words_may_differ_in_case_and_others_are_counted_and_named(load):
    lines = random_events(300)
    clean = load(lines, **EVENTS, window="20s").log
    lines.loc[::2, "event"] = lines["event"].str.upper() + " "
    stray = lines[:3].assign(event="Wish list")
    dataset = load(pd.concat([lines, stray]), **EVENTS, window="20s")
    np.testing.assert_array_equal(dataset.log.label_time, clean.label_time)
    assert "wish_list 3. No setting names cart, wish_list" in " ".join(dataset.notes)


def test_impressions_with_no_user_are_not_judged(load):
    lines = random_events(300).replace({"user": {"u0": ""}})
    log = (dataset := load(lines, **EVENTS, window="20s")).log
    assert (log.part[log.user == 0] == UNSCORED).all()
    assert f"Left out {(log.user == 0).sum()} impressions with no user" in " ".join(dataset.notes)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({}, {"positive": ["by"]}, "no line .* has 'by' in 'event'. Did you mean 'buy'.* view"),
        ({}, {"targets": ["like"]}, "The target 'like': no line"),
        ({"event": ""}, {}, "each line needs its kind of event"),
        ({"event": START + np.arange(300)}, {}, "300 different values, and the limit is 50"),
    ],
)
def test_bad_events_name_their_fault(load, change, settings, message):
    with pytest.raises(InputError, match=message):
        load(random_events(300).assign(**change), **EVENTS | settings)
