import pandas as pd
import pytest

from gmtctr.simulation.settings import SimulatorSettings
from gmtctr.simulation.shop import shop_tables


@pytest.fixture(scope="module")
def shop():
    return shop_tables(SimulatorSettings(world="shop", rows=5000, days=5), 0)


@pytest.mark.parametrize("step", ["cart", "buy"])
def test_the_table_holds_each_view_s_next_event(shop, step):
    events, views = shop["events"], shop["views"]
    expected = pd.merge_asof(
        events[events.event == "view"],
        events[events.event == step].assign(then=lambda rows: rows.time),
        on="time",
        by=["user_id", "product_id"],
        direction="forward",
        allow_exact_matches=False,
    )
    assert views[step].tolist() == expected.then.notna().tolist()
    assert views[f"{step}_time"].dropna().tolist() == expected.then.dropna().tolist()


def test_carts_come_soon_and_purchases_late(shop):
    views = shop["views"]
    assert len(views) == 5000
    assert views.cart.mean() == pytest.approx(0.3, abs=0.03)
    assert (views.buy <= views.cart).all()
    assert (views.cart_time - views.time).max() < 3600
    hours = (views.buy_time - views.time).dropna() / 3600
    assert 2 < hours.median() < 5
    assert 0 < (hours > 24).mean() < 0.1
    assert shop["events"].time.max() == views.time.max()
