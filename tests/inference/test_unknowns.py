import pandas as pd
import pytest

import gmtctr
from gmtctr.cli import main
from tests.logs import planted, train_on

ROWS = planted(900)
KNOWN = ROWS[:40]
PADDED = KNOWN.assign(user="00" + KNOWN["user"].astype(str), item="00" + KNOWN["item"].astype(str))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unknowns")
    return train_on(ROWS, folder, "model=lr", "trainer.max_steps=2", context=["surface"])[0]


def test_the_shares_are_reported(run, caplog):
    rows = KNOWN.assign(
        user=["new"] * 10 + [*KNOWN["user"][10:]], surface=["tv", KNOWN["surface"][0]] * 20
    )
    caplog.set_level("INFO", "gmtctr")
    shares = {"user": 0.25, "item": 0, "surface": 0.5}
    assert gmtctr.predict(run, rows).attrs["unknown"] == shares
    figures = gmtctr.evaluate(run, rows.assign(time=ROWS["time"].max() + 1))
    assert figures["unknown"] == shares
    assert "Unknown to the run, or empty: user 25.0%, surface 50.0%." in caplog.messages
    assert "knows no" not in caplog.text


def test_predict_warns_when_no_user_or_item_is_known(run, tmp_path, capsys):
    def printed(rows):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        assert not main(
            ["predict", f"run={run}", f"input={tmp_path}/rows.csv", f"output={tmp_path}/s.csv"]
        )
        return "".join(capsys.readouterr())

    text = printed(PADDED)
    assert "Warning: the run knows no user or item of these rows, such as '00" in text
    assert "user 100.0%, item 100.0%" in text
    assert printed(KNOWN).splitlines() == [f"Scored 40 rows into {tmp_path}/s.csv"]


def test_a_predictor_warns_once_and_not_of_one_new_user(run, caplog):
    with gmtctr.Predictor(run) as predictor:
        predictor.rank("new", KNOWN["item"], {"surface": "tv"})
        predictor.score(pd.DataFrame([dict.fromkeys(predictor.columns.scoring)]))
        assert not caplog.records
        for _ in range(3):
            predictor.score(PADDED[:1])
            predictor.score(KNOWN.assign(surface=["tv", "watch"] * 20))
    first, second = caplog.messages
    assert "no user or item" in first
    assert "no value of 'surface'" in second


def test_a_long_context_value_is_not_copied_for_many_items(run):
    with gmtctr.Predictor(run) as predictor:
        with pytest.raises(gmtctr.InputError, match="send fewer items"):
            predictor.rank("new", range(100), {"surface": "x" * 10**6})
        assert len(predictor.rank("new", range(10), {"surface": "x" * 10**6})) == 10
