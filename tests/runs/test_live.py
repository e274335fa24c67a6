import shutil

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.runs.journal import Added
from gmtctr.runs.predictor import Predictor
from tests.logs import planted, planted_items, train_on

ROWS = planted()
TEST, END = ROWS[1350:], int(ROWS["time"].max())
LATER = planted(60, seed=1).assign(time=lambda rows: END + 1 + np.arange(len(rows)))


def trained(folder, *overrides, rows=ROWS, **data):
    planted_items().to_csv(folder / "items.csv", index=False)
    data = {"context": ["surface"], "outcomes": ["watched"], "items": folder / "items.csv"} | data
    return train_on(rows, folder, "trainer.max_steps=20", *overrides, **data)[0]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("live"))


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def stored(run):
    return pd.read_parquet(run / "predictions.parquet")["score"].to_numpy()


def test_scores_are_the_stored_ones_and_scoring_writes_nothing(run):
    with Predictor(run) as predictor:
        np.testing.assert_allclose(predictor.score(TEST), stored(run), atol=1e-5)
        assert len(predictor.score(pd.DataFrame())) == 0
    assert not (run / "journal").exists()


def test_rank_sorts_the_scores_of_its_rows(original):
    items, context = [f"i{k}" for k in range(20)], {"surface": "app", "time": END - 600}
    with Predictor(original) as predictor:
        scores = predictor.score(pd.DataFrame({"user": "u3", "item": items, **context}))
        ranked = predictor.rank("u3", items, context, top=5)
        assert predictor.rank("u3", [], context).empty
    best = sorted(zip(scores, items, strict=True), reverse=True)[:5]
    assert list(zip(ranked["score"], ranked["item"], strict=True)) == best


def test_added_events_change_scores_and_last(run, tmp_path):
    asked = TEST.drop(columns="time")
    with Predictor(run) as predictor:
        before = predictor.score(asked)
        assert predictor.add_events(LATER) == Added(added=60)
        assert predictor.add_entities("item", planted_items()[:1].assign(item="new")).added == 1
        after = predictor.score(asked)
    assert not np.allclose(before, after)
    moved = shutil.move(run, tmp_path / "elsewhere")
    np.testing.assert_array_equal(gmtctr.predict(moved, asked)["score"], after)
