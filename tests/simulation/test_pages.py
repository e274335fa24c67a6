import pytest

from gmtctr.config.compose import compose_job
from gmtctr.simulation.pages import page_tables


@pytest.fixture(scope="module")
def log():
    return page_tables(compose_job({"data": "simulated_pages"}).data.simulate, 0)["log"]


def test_a_user_picks_at_most_one_product_with_the_stated_chance(log):
    pages = log.groupby("page_id")
    assert set(pages.click.sum()) == {0, 1}
    assert set(pages.product_id.nunique()) == {6}
    assert log.truth.mean() == pytest.approx(0.15)
    bands = log.groupby((log.truth * 4).astype(int))[["truth", "click"]].mean()
    assert bands.click.to_numpy() == pytest.approx(bands.truth.to_numpy(), abs=0.04)


def test_two_products_change_places_with_their_company(log):
    pairs = log.merge(log, on="page_id").query("product_id_x < product_id_y")
    ahead = pairs.truth_x > pairs.truth_y
    by_pair = ahead.groupby([pairs.product_id_x, pairs.product_id_y])
    against_the_usual_order = ahead != (by_pair.transform("mean") > 0.5)
    assert against_the_usual_order[by_pair.transform("size") >= 10].mean() > 0.15
