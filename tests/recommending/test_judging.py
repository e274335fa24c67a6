"""The figures of lists, and the verdicts that rest on them."""

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.cli import main
from gmtctr.inference.recommending.requests import recall_and_ndcg
from tests.logs import hidden_groups, train_on
from tests.recommending.shop import purchases


def test_recall_and_ndcg_by_hand():
    recall, ndcg = recall_and_ndcg(np.array([False, True, False, True]), 3)
    assert recall == 2 / 3
    assert ndcg == pytest.approx((1 / np.log2(3) + 1 / np.log2(5)) / (1 + 1 / np.log2(3) + 1 / 2))
    assert recall_and_ndcg(np.arange(30) == 20, 1) == (0, 0)


def test_evaluate_gives_the_figures_of_the_lists_that_users_get(run):
    figures, log = gmtctr.evaluate(run, catalogue=True)["catalogue"], purchases()
    asked = log[1440:][~log.duplicated(["user", "item"])[1440:]]
    picks = gmtctr.recommend(run, asked.rename(columns={"item": "answer"}), top=20)
    ranks = picks["rank"][picks["item"] == picks["answer"]].to_numpy()
    assert figures["requests"] == len(asked)
    assert figures["recall"] == pytest.approx(len(ranks) / len(asked))
    assert figures["ndcg"] == pytest.approx((1 / np.log2(ranks + 1)).sum() / len(asked))
    assert figures["coverage"] == picks["item"].nunique() / 160
    assert figures["proposed_recall"] >= figures["recall"]
    assert figures["ndcg"] > 1.5 * figures["popularity"]["ndcg"] > 0


def test_later_positives_judge_the_lists(run, tmp_path, capsys):
    later = purchases(80, 1).assign(time=lambda rows: rows["time"] + 60 * 1600)
    repeats = pd.concat([purchases(), later]).duplicated(["user", "item"])[1600:]
    figures = gmtctr.evaluate(run, later, catalogue=True)["catalogue"]
    assert figures["requests"] == (~repeats).sum()
    assert figures["ndcg"] > figures["popularity"]["ndcg"]
    later.to_csv(file := tmp_path / "later.csv", index=False)
    assert main(["evaluate", f"run={run}", f"input={file}", "catalogue=true"]) == 0
    assert f"{figures['ndcg']:.4f}" in capsys.readouterr().out


def test_lists_give_the_verdict_on_a_log_of_positives(shop, capsys):
    table = gmtctr.report(shop / "sweep").table.set_index("model")
    assert set(table["metric"]) == {"ndcg"}
    assert table["ndcg"].idxmin() == "most popular"
    assert main(["report", f"runs={shop / 'sweep'}"]) == 0
    assert "most popular" in capsys.readouterr().out
    assert "most popular" in (shop / "sweep" / "report.html").read_text()


def test_lists_decide_a_promotion_on_a_log_of_positives(run, tmp_path):
    later = purchases(1600, 1).assign(time=lambda rows: rows["time"] + 60 * 1600)
    gmtctr.update(run, later)
    result = gmtctr.retrain(run=run, out=tmp_path / "next", promote=tmp_path / "current")
    assert set(result.table["metric"]) == {"ndcg"}


def test_a_model_of_impressions_gets_lists_and_keeps_its_scores(tmp_path):
    rows = hidden_groups(120, 12)
    run = train_on(rows, tmp_path, "model=lightgbm")[0]
    before = pd.read_parquet(run / "predictions.parquet")
    figures = gmtctr.evaluate(run, catalogue=True)["catalogue"]
    assert figures["ndcg"] > figures["popularity"]["ndcg"]
    pd.testing.assert_frame_equal(pd.read_parquet(run / "predictions.parquet"), before)
