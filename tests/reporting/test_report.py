import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import gmtctr
from gmtctr import InputError
from gmtctr.cli import main
from gmtctr.inference.judged import EvaluationRows
from gmtctr.reporting.collect import contests, find_runs
from gmtctr.reporting.columns import divide
from gmtctr.reporting.curves import calibration_curve, sweeps
from gmtctr.reporting.verdicts import verdict
from tests.logs import planted, planted_items, train_on
from tests.reporting.conftest import HOSTILE


def stored(run):
    return pd.read_parquet(run / "predictions.parquet")


def test_the_logged_score_is_the_baseline_and_is_measured_like_a_model(runs, logged):
    report, test = gmtctr.report(runs), logged[900:]
    table = report.table.set_index("model")
    live = table.loc["live"]
    assert live["verdict"] == "baseline"
    assert live["auc"] == pytest.approx(roc_auc_score(test["click"], test["live"]))
    assert live["logloss"] == pytest.approx(log_loss(test["click"], test["live"]))
    assert table.loc["fm", "difference"] == pytest.approx(table.loc["fm", "auc"] - live["auc"])
    seen = logged.groupby("user").cumcount()[900:]
    active = test[seen > seen.median()]
    found = report.slices.query("model == 'live' and slice == 'active users'")["auc"].item()
    assert found == pytest.approx(roc_auc_score(active["click"], active["live"]))


def test_a_logged_score_that_is_no_probability_is_only_ranked(tmp_path):
    rows = planted(400).assign(fm=lambda rows: rows["price"] * 50 - 3)
    run, _ = train_on(rows, tmp_path, "model=fm", "trainer.max_steps=1", baseline_score="fm")
    line = gmtctr.report(run).table.set_index("model").loc["fm (column)"]
    assert line["auc"] == pytest.approx(roc_auc_score(rows["click"][360:], rows["price"][360:]))
    assert line[["logloss", "calibration"]].isna().all()


def test_a_model_is_named_by_as_few_of_its_datas_settings_as_set_it_apart(tmp_path):
    planted(400).to_csv(log := tmp_path / "log.csv", index=False)
    for name, more in (("a", ""), ("b", ", keep: [price], context: [price]")):
        text = f"{{path: {log}, user: user, item: item, label: click{more}}}"
        (tmp_path / f"{name}.yaml").write_text(text)
    configs = f"data={tmp_path}/a.yaml,{tmp_path}/b.yaml", "data.min_count=1,2"
    found = gmtctr.sweep(*configs, "model=lr", "trainer.max_steps=1", out=tmp_path / "sweep")
    names = [f"lr data={name} data.min_count={count}" for name in "ab" for count in (1, 2)]
    assert sorted(found.table["model"]) == names


def test_slices_by_a_context_column_and_a_kept_one(runs, logged):
    slices = gmtctr.report(runs, by=[HOSTILE, "Price"]).slices.query("model == 'gmt'")
    test = logged[900:].assign(score=stored(runs / "gmt")["score"].to_numpy())
    expected = {k: roc_auc_score(own["click"], own["score"]) for k, own in test.groupby(HOSTILE)}
    assert dict(slices[slices["by"] == HOSTILE][["slice", "auc"]].values) == pytest.approx(expected)
    dearest = test.nlargest(20, "price")
    last = slices.query("by == 'price'").iloc[-1]
    assert last["slice"] == f"{dearest['price'].min()} to {dearest['price'].max():g}"
    assert last["auc"] == pytest.approx(roc_auc_score(dearest["click"], dearest["score"]))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([10, 9, None, 10], {"9.0": 1, "10.0": 2, "(empty)": 1}),
        ([0] * 90 + list(range(1, 11)), {"0": 90, "1 to 10": 10}),
        (list("abcdefghijj"), {"j": 2, **dict.fromkeys("abcdef", 1), "(3 others)": 3}),
        ([f"0{k}" for k in range(9)], {**{f"0{k}": 1 for k in range(7)}, "(2 others)": 2}),
        ([None, ""], {"(empty)": 2}),
    ],
)
def test_each_row_falls_in_one_slice(values, expected):
    slices = divide(pd.Series(values))
    assert [(name, inside.sum()) for name, inside in slices] == list(expected.items())
    assert (sum(inside for _, inside in slices) == 1).all()


def test_the_offered_command_fills_the_delays_and_changes_no_file_of_a_run(runs):
    before = {path: path.read_bytes() for path in runs.rglob("*") if path.is_file()}
    gmtctr.evaluate(runs / "fm-0", delay="60m")
    first = gmtctr.report(runs)
    assert first.delays.dropna()["delay"].tolist() == ["0s", "0s"]  # one seed of two is no mean
    assert main(shlex.split(first.summary.partition("gmtctr ")[2])) == 0

    report = gmtctr.report(runs)
    assert "gmtctr evaluate" not in report.summary + report.page.read_text(encoding="utf-8")
    late = report.delays.set_index(["model", "delay"])["auc"]
    assert sorted(late.index) == [(m, d) for m in ("fm", "gmt") for d in ("0s", "1d", "1h", "1m")]
    aucs = [gmtctr.evaluate(runs / f"fm-{seed}", delay="1d")["auc"] for seed in (0, 1)]
    assert late["fm", "1d"] == pytest.approx(np.mean(aucs))
    assert late["fm", "1d"] != late["fm", "0s"]
    assert all(path.read_bytes() == content for path, content in before.items())


def test_only_sound_figures_of_the_test_rows_reach_the_report(runs, logged):
    gmtctr.evaluate(runs / "gmt", logged[-200:], delay="1m")
    gmtctr.evaluate(runs / "gmt", delay="1h")
    (only,) = (runs / "gmt" / "evaluations").iterdir()
    only.write_text(only.read_text()[:50])
    gmtctr.evaluate(runs / "gmt", visibility="frozen")
    known = gmtctr.report(runs).delays.query("model == 'gmt'").dropna()
    assert known[["visibility", "delay"]].values.tolist() == [["rolling", "0s"], ["frozen", "0s"]]


def test_figures_that_cannot_be_stored_are_still_given(runs):
    (runs / "gmt" / "evaluations").touch()
    assert "not stored" in gmtctr.evaluate(runs / "gmt", delay="1h")["notes"][0]


def test_the_tables_hold_the_figures_and_keep_names_as_text(runs):
    report = gmtctr.report(runs, baseline="gmt")
    sheet = pd.read_csv(runs / "report.csv")
    np.testing.assert_allclose(sheet["auc"], report.table["auc"])
    assert set(sheet["data"]) == {"'=shop|<b>"}
    markdown = (runs / "report.md").read_text(encoding="utf-8")
    assert r"=shop\|\<b\>" in markdown
    assert len(repr(report).splitlines()) == len(report.table) + report.summary.count("\n") + 3
    assert f"<td>{report.table['auc'][0]:.4f}</td>" in report._repr_html_()
    assert f"| gmt | 1 | {sheet.set_index('model').loc['gmt', 'auc']:.4f} |  | baseline" in markdown


def test_a_report_replaces_a_table_whose_columns_are_fewer_and_in_another_order(runs):
    (runs / "report.csv").write_text("data,test_rows,model,seeds,auc,difference,low,high,verdict\n")
    table = gmtctr.report(runs).table
    assert list(pd.read_csv(runs / "report.csv")) == list(table)


@pytest.mark.parametrize("mine", ["model,auc\n", "model,difference,low,high,verdict,my notes\n"])
def test_a_table_of_the_users_own_is_kept_though_it_shares_columns(runs, mine):
    (runs / "report.csv").write_text(mine)
    with pytest.raises(InputError, match=r"report\.csv is not an earlier report"):
        gmtctr.report(runs)
    assert (runs / "report.csv").read_text() == mine


def test_a_report_replaces_a_report_and_nothing_else(runs):
    (runs / "report.csv").write_text("my,own\n")
    with pytest.raises(InputError, match=r"report\.csv is not an earlier report"):
        gmtctr.report(runs)
    assert [path.read_text() for path in runs.glob("*report*")] == ["my,own\n"]
    for baseline in ("gmt", "fm"):
        page = gmtctr.report(runs, baseline=baseline, out=runs / "elsewhere").page
        assert f"from <b>{baseline}</b>" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["report", "runs={}", "by=prise"], "Did you mean 'price'?"),
        (["report", "runs={}", "baseline=gtm"], "no model 'gtm'"),
        (["report", "runs={}", "out={}/gmt/metrics.json"], "is a file"),
        (["evaluate", "run={}", "delay=1m,soon"], "'soon' is not a duration"),
        (["evaluate", "run={}/gmt/data"], "not a finished run"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(runs, capsys, arguments, message):
    before = set(runs.rglob("*"))
    assert main([argument.format(runs) for argument in arguments]) == 1
    assert message in capsys.readouterr().err
    assert set(runs.rglob("*")) == before


def test_a_swept_setting_is_drawn_in_order_of_its_values(trained):
    (contest,) = contests(find_runs(trained)[0])
    for chart, part in zip(sweeps(contest), ("valid", "test"), strict=True):
        assert (chart.x.title, list(chart.x.ticks.values())) == ("model.orders", ["2", "10"])
        metrics = [(trained / f"interhat-{k}" / "metrics.json").read_text() for k in (2, 10)]
        (series,) = chart.series
        assert series.points == list(enumerate(json.loads(text)[part]["auc"] for text in metrics))


def test_a_calibration_curve_never_divides_equal_scores():
    label, score = np.array([0, 0, 0, 1, 1, 1]), np.array([0.2] * 4 + [0.9] * 2)
    np.testing.assert_allclose(
        calibration_curve(EvaluationRows(label, label), [score, score]), [(0.2, 0.25), (0.9, 1)]
    )
    weighed = EvaluationRows(label, label, weight=np.array([1, 1, 0, 6, 1, 1]))
    np.testing.assert_allclose(calibration_curve(weighed, [score]), [(0.2, 0.75), (0.9, 1)])


@pytest.mark.parametrize(
    ("verdicts", "sentence"),
    [
        (["cannot tell", "better"], "b is better than base."),
        (["cannot tell", "worse"], "No model is clearly better than base."),
        (["worse", "worse"], "base is better than every other model."),
        (["", ""], "These test rows cannot tell the models apart."),
    ],
)
def test_the_headline_claims_only_what_the_intervals_show(verdicts, sentence):
    table = pd.DataFrame({"model": ["a", "b", "base"], "verdict": [*verdicts, "baseline"]})
    table = table.assign(auc=0.7, difference=0.0, low=0.0, high=0.0, metric="auc", test_rows=9)
    assert verdict(table)[0] == sentence


def test_test_rows_with_one_label_still_give_a_page(tmp_path):
    rows = planted(400)
    rows.loc[320:, "click"] = 0
    for model in ("fm", "lr"):
        train_on(rows, tmp_path / model, f"model={model}", "trainer.max_steps=1")
    page = gmtctr.report(tmp_path).page.read_text(encoding="utf-8")
    assert "These test rows give no AUC." in page
    assert "nan" not in page


def test_what_the_audit_decided_is_in_the_report(tmp_path):
    rows = planted().assign(shown=lambda rows: rows.time).drop(columns="time")
    data = {"path": rows, "user": "user", "item": "item", "label": "click"}
    gmtctr.train("model=lr", "trainer.max_steps=1", data=data, out=tmp_path / "run")
    assert "for data.time" in gmtctr.report(tmp_path / "run").page.read_text(encoding="utf-8")


def test_a_seed_that_was_run_twice_counts_once(runs):
    shutil.copytree(runs / "gmt", runs / "gmt again")
    assert gmtctr.report(runs).table.set_index("model").loc["gmt", "seeds"] == 1


def test_jobs_that_end_while_a_sweep_is_read_are_no_failures(runs, vanishing):
    before = find_runs(runs)
    (runs / "ending.failed").write_text("It was stopped, or is yet to end.")
    vanishing(runs / "ending.failed")
    found, failures = find_runs(runs)
    assert ([run.folder for run in found], failures) == ([r.folder for r in before[0]], before[1])


@pytest.mark.parametrize("column", ["tags", "length", "item"])
def test_slices_by_a_column_of_the_item_table(runs, logged, column):
    slices = gmtctr.report(runs, by=column).slices.query("model == 'live' and by != ''")
    test = logged[900:].merge(planted_items())
    for name, rows, auc in slices[["slice", "rows", "auc"]].to_numpy():
        if column == "length":
            own = test[test["length"].between(*map(float, name.split(" to ")))]
        elif name.endswith("others)"):
            own = test[~test[column].isin(slices["slice"])]
        else:
            own = test[test[column].str.split("|").map({name}.issubset)]
        assert rows == len(own)
        if own["click"].nunique() == 2:
            assert auc == pytest.approx(roc_auc_score(own["click"], own["live"]))
    assert slices["rows"].sum() == len(test) * (2 if column == "tags" else 1)


def test_the_remedy_for_a_column_that_a_run_lacks_works(tmp_path):
    users = pd.DataFrame({"user": [f"u{k}" for k in range(50)], "tags": "old", "age": range(50)})
    tables = {"items": planted_items(), "users": {"path": users, "features": ["age"]}}
    quick = ("model=lr", "trainer.max_steps=1")
    run, _ = train_on(rows := planted(600), tmp_path / "a", *quick, users=tables["users"])
    with pytest.raises(InputError, match=r"add it to data.items.features or data.users.features"):
        gmtctr.report(run, by="tags")
    tables["users"]["features"].append("tags")
    run, _ = train_on(rows, tmp_path / "b", *quick, **tables)
    slices = gmtctr.report(run, by=["user.tags", "age"]).slices.set_index(["by", "slice"])["rows"]
    listed = rows["user"][540:].isin(users["user"]).sum()
    assert (slices["user.tags", "old"], slices["age", "(empty)"]) == (listed, 60 - listed)
