"""The model that reads only an item's recent clicks."""

import pandas as pd
import pytest

import gmtctr
from tests.logs import planted, train_on


def test_scores_follow_the_recent_clicks_whoever_asks(tmp_path):
    rows = planted(600)
    rows.loc[300:, "item"] = rows["item"][300:].replace({"i0": "i1", "i1": "i0"})
    run, _ = train_on(rows, tmp_path, "model=popularity", "trainer.max_steps=20")
    early, late = rows.time[[299, 599]]
    asked = pd.MultiIndex.from_product(
        [[early, late], ["i0", "i1"], ["u1", "stranger"]], names=["time", "item", "user"]
    ).to_frame(index=False)
    score = gmtctr.predict(run, asked)["score"].to_numpy().reshape(2, 2, 2)
    assert (score[..., 0] == score[..., 1]).all()
    assert score[0, 0, 0] > score[0, 1, 0]
    assert score[1, 0, 0] < score[1, 1, 0]


def test_it_says_which_block_it_needs(tmp_path):
    with pytest.raises(gmtctr.InputError, match=r"'trend' in features\.blocks"):
        train_on(planted(200), tmp_path, "model=popularity", "features.blocks=[tally]")
