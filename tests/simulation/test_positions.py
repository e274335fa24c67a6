import pandas as pd
from sklearn.linear_model import LogisticRegression

from gmtctr.config.compose import compose_job
from gmtctr.simulation.positions import position_tables


def test_click_rates_mislead_until_the_slot_is_accounted_for():
    log = position_tables(compose_job({"data": "simulated_positions"}).data.simulate, 0)["log"]
    products = log.groupby("product_id")[["appeal", "click"]].mean()
    design = pd.get_dummies(log.product_id)[products.index].assign(slot=log.position)
    products["fitted"] = LogisticRegression().fit(design, log.click).coef_[0, :-1]
    agreement = products.corr("spearman").appeal
    assert agreement.click < -0.5
    assert agreement.fitted > 0.9
