import numpy as np
import pandas as pd
import pytest

from gmtctr.data.dataset import Dataset
from gmtctr.data.times import SECOND, parse_duration
from gmtctr.errors import InputError
from gmtctr.experiments.prepare import prepare
from gmtctr.inspection.windows import propose_window
from gmtctr.simulation.settings import SimulatorSettings
from gmtctr.simulation.shop import shop_tables

SHOP = shop_tables(SimulatorSettings(world="shop", rows=1500, click_rate=0.3, products=40), 0)


def targets(data):
    return [(t.name, t.label_time or t.positive, t.window) for t in data.further_targets]


def test_each_label_is_paired_with_its_time(init):
    log = SHOP["views"].rename(columns={"cart_time": "when_added"})
    for column in ("time", "buy_time", "when_added"):
        log[column] = pd.to_datetime(log[column], unit="s")
    data = init(log.to_csv(index=False, na_rep="NULL"))
    assert (data.label, data.label_time, data.window) == ("buy", "buy_time", "1d")
    assert targets(data) == [("cart", "when_added", "1h")]
    assert (data.context, data.outcomes) == (("device",), ())
    assert not [note for note in Dataset.load(prepare(data)).notes if "Warning" in note]


def test_later_columns_stay_out_of_sight_whatever_they_are_called(init):
    log = SHOP["views"].rename(columns={"cart": "x1", "cart_time": "x1_ts"})
    for column in ("time", "buy_time", "x1_ts"):
        log[column] -= SHOP["views"].time.min()  # a clock that starts with the log
    data = init(log, targets=[], window="6h")
    assert (data.label_time, data.window, data.targets) == ("buy_time", "6h", ())
    assert (data.context, data.outcomes) == (("device",), ())


def test_a_target_that_the_user_names_is_no_context(init):
    log = SHOP["views"].drop(columns="cart_time").assign(x=lambda rows: rows.time % 2)
    data = init(log, targets=["x"])
    assert (data.targets, data.context) == (("x",), ("device",))


def test_a_positive_that_lacks_its_time_arrives_when_its_window_ends(init):
    log = SHOP["views"].reset_index(drop=True)
    log.loc[log.index[log.buy == 1][:3], "buy_time"] = None
    data = init(log)
    assert (data.label_time, data.context) == ("buy_time", ("device",))
    rows = Dataset.load(prepare(data)).log
    waits = (rows.label_time - rows.time)[rows.label == 1]
    assert (waits == parse_duration(data.window)).sum() == 3


def test_a_window_holds_the_delays_but_leaves_test_rows():
    delays = np.array([10, 200, 3000, 50_000]) * SECOND
    month, day = (np.linspace(0, days * 86_400 * SECOND, 101) for days in (30, 1))
    assert propose_window(delays, month, 1) == ("1d", "100% came within 1d")
    assert propose_window(delays, month, 0.5) == ("5m", "50% came within 5m")
    assert propose_window(delays, day, 1) == ("1h", "75% came within 1h")


@pytest.mark.parametrize(
    ("column", "view", "cart", "buy"),
    [
        ("x", "Product Viewed", "Product Added To Cart", "Order Completed"),
        ("label", "pv", "addtocart", "transaction"),
    ],
)
def test_a_log_of_events(init, column, view, cart, buy):
    events = SHOP["events"].reset_index(drop=True)
    kinds = events.pop("event")
    events[column] = kinds.map({"view": view, "cart": cart, "buy": buy})
    events["receipt"] = (events.index % 7).where(kinds == "buy")
    others = events[:40].assign(**{column: ["remove_from_cart", "view_cart"] * 20})
    data = init(pd.concat([events, others]))
    assert (data.event, data.impression, data.positive) == (column, (view,), (buy,))
    assert (data.label, data.window, data.context) == (None, "1d", ("device",))
    assert [target[1:] for target in targets(data)] == [((cart,), "15m")]


def test_a_click_is_the_label_where_there_are_impressions_too(init):
    events = SHOP["events"].replace({"event": {"view": "impression", "cart": "click"}})
    data = init(events)
    assert (data.impression, data.positive) == (("impression",), ("click",))
    assert targets(data) == [("buy", ("buy",), "1d")]


def test_events_in_codes_are_asked_about_and_the_answer_works(init):
    events = SHOP["events"].replace({"event": {"view": "1", "cart": "3", "buy": "4"}})
    with pytest.raises(InputError, match=r"which values of 'event' are.* 1 \(1,500 lines\)"):
        init(events)
    with pytest.raises(InputError, match="add event=COLUMN"):
        init(events.rename(columns={"event": "code"}))
    data = init(None, event="code", impression=["1"], positive=["4"])
    assert (data.event, data.window, data.targets) == ("code", "1d", ())
    with pytest.raises(InputError, match=r"events needs each row's time. Add time=COLUMN"):
        init(SHOP["events"].drop(columns="time"), out="b.yaml")


def test_a_table_with_a_label_is_no_log_of_events(init):
    log = SHOP["views"].assign(last_action=lambda rows: np.where(rows.time % 2, "view", "cart"))
    data = init(log)
    assert (data.event, data.context) == (None, ("device", "last_action"))


def test_a_target_that_is_empty_without_the_label_is_given_it(init):
    log = SHOP["views"].assign(buy=lambda rows: rows.buy.where(rows.cart == 1))
    data = init(log, label="cart")
    assert targets(data) == [("buy", "buy_time", "1d")]
    assert (data.further_targets[0].given, data.window) == ("cart", "1h")
