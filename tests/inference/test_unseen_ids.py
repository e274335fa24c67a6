import numpy as np
import pandas as pd
import pytest

import gmtctr
from tests.logs import planted, planted_items, train_on

ROWS = planted(600)
END = ROWS["time"].max()


@pytest.mark.parametrize("model", ["fm", "din", "gmt"])
def test_a_new_hashed_id_gets_its_bucket_whichever_way_it_comes(model, tmp_path):
    planted_items().to_csv(tmp_path / "items.csv", index=False)
    settings = f"model={model}", "trainer.max_steps=20", "trainer.id_dropout=0.1"
    data = {"hash": {"user": 4, "item": 4}, "items": str(tmp_path / "items.csv")}
    run, _ = train_on(ROWS, tmp_path, *settings, **data)
    names = [f"new{k}" for k in range(8)]
    rows = pd.DataFrame({"user": [*names, *["u1"] * 8], "item": [*["i2"] * 8, *names]})
    rows = rows.assign(time=END + 1, click=[0, 1] * 8)
    strangers = gmtctr.predict(run, rows)["score"].to_numpy()
    assert min(np.ptp(strangers[:8]), np.ptp(strangers[8:])) > 2e-5
    logloss = -np.log(np.where(rows["click"], strangers, 1 - strangers)).mean()
    assert gmtctr.evaluate(run, rows)["logloss"] == pytest.approx(logloss, abs=1e-6)
    with gmtctr.Predictor(run) as predictor:
        predictor.add_events(rows.assign(time=END + 2))  # which gives each a node, and no past
        np.testing.assert_allclose(predictor.score(rows), strangers, 0, 1e-6)
