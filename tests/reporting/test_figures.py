"""Pages, weights and further targets, from the log to what each command prints."""

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr import InputError
from gmtctr.cli import main
from gmtctr.reporting.verdicts import disagreement
from tests.logs import planted, train_on
from tests.reporting.reference import slow_figure, slow_pages

QUICK = ("model=lr", "trainer.max_steps=40", "trainer.learning_rate=0.1")
PAGED = {"page": "request", "weight": "propensity", "baseline_score": "keen"}


def keen_users(pages=1500):
    """Users differ much in how often they click, and the column `keen` knows only that.

    Even items are clicked more, which a model with no user embedding can learn.
    """
    random = np.random.default_rng(0)
    page = np.repeat(np.arange(pages), 4)
    user = random.integers(1, 80, size=pages)[page]
    item = (random.integers(20, size=pages)[page] + np.tile([0, 1, 6, 7], pages)) % 20
    keen = np.where(user % 2, 0.75, 0.2)
    click = random.random(len(page)) < keen + np.where(item % 2, -0.15, 0.15)
    columns = {"user": user, "item": item, "time": 1_700_000_000 + 60 * page, "request": page}
    return pd.DataFrame(columns).assign(
        click=click.astype(int),
        keen=keen + random.normal(0, 0.01, len(page)).round(8),
        propensity=random.choice([0.5, 1, 2], len(page)),
    )


@pytest.fixture(scope="module")
def paged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paged")
    return train_on(keen_users(), folder, *QUICK, **PAGED, min_count=150)


def test_pages_decide_the_verdict_where_pooled_auc_would_mislead(paged):
    run, metrics = paged
    report = gmtctr.report(run)
    assert report.table[["model", "metric", "verdict"]].to_numpy().tolist() == [
        ["lr", "page_auc", "better"],
        ["keen", "page_auc", "baseline"],
    ]
    assert report.table["pages"].tolist() == [metrics["test"]["pages"]] * 2
    assert "page AUC (95% interval" in report.summary
    assert "Pooled AUC" not in report.summary
    for metric, verdict in (("auc", "worse"), ("logloss", "worse"), ("page_mrr", "better")):
        table = gmtctr.report(run, metric=metric).table
        assert (
            table["verdict"].tolist() == [verdict, "baseline"][:: 1 if verdict == "better" else -1]
        )


@pytest.mark.parametrize("name", ["page_auc", "page_ndcg", "page_mrr"])
def test_a_page_figure_and_its_interval_match_a_slow_bootstrap_of_users(paged, name):
    rows = pd.read_parquet(paged[0] / "predictions.parquet")
    ours, theirs = (
        slow_pages(name, rows.assign(score=rows[c])) for c in ("score", "baseline_score")
    )
    users, random, gaps = rows["user"].unique(), np.random.default_rng(5), []
    for _ in range(2000):
        drawn = random.choice(users, len(users))
        at = np.nonzero(drawn[:, None] == ours["user"].to_numpy())[1]
        gap, weight = (ours["value"] - theirs["value"]).to_numpy(), ours["weight"].to_numpy()
        gaps.append(np.average(gap[at], weights=weight[at]))
    found = gmtctr.report(paged[0]).differences.query("figure == @name").set_index("model")
    expected = [np.average(own["value"], weights=own["weight"]) for own in (ours, theirs)]
    assert found["value"][["lr", "keen"]].tolist() == pytest.approx(expected)
    ends = np.quantile(gaps, [0.025, 0.975])
    assert found.loc["lr", ["low", "high"]].tolist() == pytest.approx(ends, abs=0.1 * np.ptp(ends))


def test_slices_and_every_command_show_the_weighted_page_figures(paged, capsys):
    run, metrics = paged
    rows = pd.read_parquet(run / "predictions.parquet")
    slices = gmtctr.report(run, by="user").slices.query("model == 'lr' and by == 'user'")
    rest = rows[~rows["user"].astype(str).isin(slices["slice"])]  # every user is rare here
    assert slices["page_auc"].tolist() == pytest.approx([slow_figure("page_auc", rest)])
    assert slices["pages"].tolist() == [len(slow_pages("page_auc", rest))]
    assert slices["auc"].tolist() == pytest.approx([slow_figure("auc", rest)])
    data = [f"data.path={run.parent}/log.csv", "data.min_count=150", "data.label=click"]
    data += [f"data.{key}={key}" for key in ("user", "item", "time")]
    data += [f"data.{key}={column}" for key, column in PAGED.items()]
    train = ["train", *QUICK, *data, f"out={run}", "resume=true"]
    for command in (train, ["evaluate", f"run={run}"], ["report", f"runs={run}"]):
        assert main(command) == 0
        printed = capsys.readouterr().out
        for name in ("page_auc", "page_ndcg", "page_mrr"):
            assert f"{metrics['test'][name]:.4f}" in printed
    for name in ("report.md", "report.html"):
        assert f"{metrics['test']['page_ndcg']:.4f}" in (run / name).read_text(encoding="utf-8")


def test_without_pages_the_report_says_what_auc_hides_and_that_gauc_disagrees(tmp_path):
    run, _ = train_on(keen_users(), tmp_path, *QUICK, baseline_score="keen", min_count=150)
    report = gmtctr.report(run)
    for text in (report.summary, report.page.read_text(encoding="utf-8")):
        assert "Pooled AUC also rewards knowing which users respond" in text
        assert "lr is worse by AUC, but better at +" in text
    assert "Pooled AUC also" not in gmtctr.report(run, metric="gauc").summary
    with pytest.raises(InputError, match=r"Train with data.page=COLUMN"):
        gmtctr.report(run, metric="page_auc")
    with pytest.raises(InputError, match="Did you mean 'logloss'"):
        gmtctr.report(run, metric="log_loss")


def test_scores_that_are_no_probabilities_are_no_baseline_for_log_loss(tmp_path):
    rows = keen_users(200).assign(keen=lambda rows: rows["keen"] * 10)
    run, _ = train_on(rows, tmp_path, *QUICK, baseline_score="keen")
    assert "Only lr has a log loss." in gmtctr.report(run, metric="logloss").summary
    with pytest.raises(InputError, match="no probabilities"):
        gmtctr.report(run, metric="logloss", baseline="keen")


def test_runs_that_weigh_the_rows_differently_are_not_ranked_together(tmp_path):
    for name, weight in (("plain", None), ("weighed", "propensity")):
        train_on(keen_users(200), tmp_path / name, *QUICK, weight=weight)
    assert gmtctr.report(tmp_path).table["contest"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("verdict", "gap", "warns"),
    [("better", 0.001, 0), ("cannot tell", 0.02, 0), ("cannot tell", 0.001, 1), ("worse", -0.1, 1)],
)
def test_gauc_does_not_disagree_merely_by_a_wider_interval(verdict, gap, warns):
    gaps = pd.DataFrame({"figure": ["auc", "auc", "gauc", "gauc"], "model": ["a", "b"] * 2})
    gaps["verdict"] = ["better", "baseline", verdict, "baseline"]
    gaps = gaps.assign(difference=[0.02, 0, gap, 0], low=0, high=0, target="")
    assert len(disagreement("auc", gaps)) == warns


def test_a_further_target_is_judged_where_its_window_has_closed(tmp_path, capsys):
    rows = keen_users(600)
    rows["buy"] = rows["click"] * (rows["item"] < 10)
    rows.to_csv(tmp_path / "log.csv", index=False)
    data = [f"data.{key}={key}" for key in ("user", "item", "time")]
    data += [f"data.path={tmp_path}/log.csv", "data.label=click", "data.page=request"]
    data += ["data.weight=propensity", "trainer.max_steps=20"]
    target = "data.targets=[{name: buy, window: 20m}]"
    gmtctr.train(*data, "model=lr", out=tmp_path / "plain")
    gmtctr.train(*data, target, "model=fm", out=tmp_path / "fm")
    assert main(["train", *data, target, "model=dnn", f"out={tmp_path}/dnn"]) == 0
    assert main(["evaluate", f"run={tmp_path}/dnn"]) == 0
    assert main(["report", f"runs={tmp_path}", "baseline=fm"]) == 0

    stored = pd.read_parquet(tmp_path / "dnn" / "predictions.parquet")
    assert {"page", "weight", "score", "label", "score_buy", "label_buy"} <= set(stored)
    is_open = stored["time"] > rows["time"].max() - 20 * 60
    assert stored["label_buy"].isna().equals(is_open)
    closed = stored[~is_open].assign(label=stored["label_buy"], score=stored["score_buy"])
    report = gmtctr.report(tmp_path, baseline="fm")
    assert len(report.table) == 3
    lines = report.targets.set_index("model")
    assert (sorted(lines.index), lines.loc["fm", "verdict"]) == (["dnn", "fm"], "baseline")
    line, expected = lines.loc["dnn"], slow_figure("page_auc", closed)
    assert (line["test_rows"], line["page_auc"]) == (len(closed), pytest.approx(expected))
    assert line["difference"] == pytest.approx(expected - lines.loc["fm", "page_auc"])
    assert capsys.readouterr().out.count(f"{expected:.4f}") >= 3
    assert "For buy: " in report.summary
    assert f"{expected:.4f}" in report.page.read_text(encoding="utf-8").partition("For buy: ")[2]


def test_the_report_says_how_many_of_the_best_rows_have_the_label(tmp_path):
    rows, shares = planted(900).rename(columns={"click": "bought"}), {}
    for model in ("lr", "popularity"):
        run = train_on(rows, tmp_path / model, f"model={model}", label="bought")[0]
        scored = pd.read_parquet(run / "predictions.parquet")
        shares[model] = scored["label"][scored["score"] >= scored["score"].quantile(0.9)].mean()
    found = gmtctr.report(tmp_path, baseline="popularity")
    said = "lr scores highest, {lr:.1%} have 'bought', against {popularity:.1%} for popularity"
    assert said.format(**shares) in found.summary
    assert "click" not in found.page.read_text().partition("</style>")[2].lower()
