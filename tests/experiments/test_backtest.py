import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import gmtctr
from gmtctr import InputError
from gmtctr.cli import main
from gmtctr.config import launchers
from gmtctr.experiments import sweep
from gmtctr.experiments.backtest import LATER_SCORES
from gmtctr.reporting.backtest.decay import advice
from tests.reporting.reference import slow_figure

DAY, START = 86_400, 1_704_067_200  # 1 January 2024
DATA = [*(f"data.{key}={key}" for key in ("user", "item", "time")), "data.label=click"]
QUICK = [*DATA, "model=lr", "trainer.max_steps=20", "trainer.learning_rate=0.1"]
THREE = ["folds=3", "period=1d", "data.page=request", "data.baseline_score=old"]


def fashions(days=8, pages=100):
    """Each day brings ten items, which stay for three days. Even ones are liked.

    So a model knows a third of a period's items: those that it was trained on two days before.
    """
    random, page = np.random.default_rng(0), np.repeat(np.arange(days * pages), 4)
    item = page // pages * 10 + random.integers(30, size=len(page))
    click = random.random(len(page)) < np.where(item % 2, 0.05, 0.9)
    rows = {"user": random.integers(1, 60, size=days * pages)[page], "item": item, "request": page}
    rows |= {"time": START + (page + 1) * DAY // pages - 1, "click": click.astype(int)}
    return pd.DataFrame(rows).assign(old=random.random(len(page)))


def saved(rows, folder):
    rows.to_csv(folder / "log.csv", index=False)
    return f"data.path={folder / 'log.csv'}"


def predictions(out, fold, job="lr_seed-0"):
    return pd.read_parquet(out / f"fold-{fold}" / job / "predictions.parquet").assign(weight=1.0)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backtest")
    command = [saved(fashions(), folder), *QUICK, *THREE]
    return folder / "out", command, gmtctr.backtest(*command, out=folder / "out")


def test_the_periods_follow_each_other_and_their_mean_gives_the_verdict(done):
    out, _, found = done
    ours = found.periods.query("model == 'lr'")
    assert ours["start"].tolist() == [f"2024-01-0{day} 00:00:00" for day in (6, 7, 8)]
    assert ours["training_rows"].tolist() == [1600, 2000, 2400]
    folds = [predictions(out, fold) for fold in (1, 2, 3)]
    assert pd.concat(folds)["time"].tolist() == fashions()["time"][2000:].tolist()
    values = [slow_figure("page_auc", rows) for rows in folds]
    theirs = [slow_figure("page_auc", rows.assign(score=rows["baseline_score"])) for rows in folds]
    assert ours["value"].tolist() == pytest.approx(values)
    line = found.table.set_index("model").loc["lr"]
    assert (line["metric"], line["verdict"]) == ("page_auc", "better")
    assert line["page_auc"] == pytest.approx(np.mean(values))
    assert line["difference"] == pytest.approx(np.mean(values) - np.mean(theirs))
    assert line["high"] - line["low"] < (ours["high"] - ours["low"]).min()
    assert "lr is ahead of old in 3 of 3 periods" in found.summary


def test_an_aged_model_is_the_earlier_run_on_the_later_rows(done):
    out, _, found = done
    rows = fashions().assign(page=lambda rows: rows["request"], weight=1.0)

    def aged(fold, period):
        later = rows[1600 + 400 * period :][:400]
        scored = gmtctr.predict(out / f"fold-{fold}" / "lr_seed-0", later)
        return slow_figure("page_auc", scored.assign(label=scored["click"]))

    fresh = found.periods.query("model == 'lr'")["value"].to_numpy()
    assert found.decay["age"].tolist() == [pd.Timedelta(days=1), pd.Timedelta(days=2)]
    assert found.decay["fresh"].tolist() == pytest.approx([fresh[1:].mean(), fresh[2]])
    assert found.decay["aged"].tolist() == pytest.approx(
        [(aged(1, 2) + aged(2, 3)) / 2, aged(1, 3)]
    )
    assert "Retrain lr at least every 24 hours." in found.summary
    assert "Retrain lr at least every 24 hours." in found.page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("verdicts", "words"),
    [
        (["cannot tell", "worse", "worse"], "every 6 days. .* Up to 3 days it shows no clear loss"),
        (["cannot tell", "better", "cannot tell"], "no clear loss when fm goes 9 days without"),
    ],
)
def test_the_advice_names_the_first_age_with_a_clear_loss(verdicts, words):
    lines = pd.DataFrame({"verdict": verdicts, "age": pd.to_timedelta([3, 6, 9], "D")})
    lines = lines.assign(model="fm", metric="auc", difference=0, low=0, high=0)
    assert pd.Series(advice(lines)).str.contains(words).tolist() == [True]


def test_no_fold_learns_from_its_own_period_or_a_later_one(done, tmp_path):
    rows = fashions()
    rows.loc[2400:, "click"] = 1 - rows["click"]  # from the second period on
    gmtctr.backtest(saved(rows, tmp_path), *QUICK, *THREE, out=tmp_path / "out")
    same = [
        predictions(done[0], fold)["score"].equals(predictions(tmp_path / "out", fold)["score"])
        for fold in (1, 2, 3)
    ]
    assert same == [True, True, False]


def test_a_stopped_backtest_resumes_and_trains_only_what_is_missing(done, tmp_path, monkeypatch):
    (_, command, whole), out, started, run_job = done, tmp_path / "out", [], sweep.run_job

    def stopping(job, folder, resume):
        started.append(folder.parent.name)
        if len(started) == 2:
            raise KeyboardInterrupt
        return run_job(job, folder, resume)

    monkeypatch.setattr(sweep, "run_job", stopping)
    assert main(["backtest", "-m", *command, f"out={out}"]) == 130
    resumed = gmtctr.backtest(*command, out=out)
    assert started == ["fold-1", "fold-2", "fold-2", "fold-3"]
    pd.testing.assert_frame_equal(resumed.periods, whole.periods)
    (out / "fold-1" / "lr_seed-0" / LATER_SCORES).write_bytes(b"cut short")
    pd.testing.assert_frame_equal(gmtctr.backtest(*command, out=out).decay, whole.decay)
    assert len(started) == 4


def test_another_figure_and_another_model_need_no_new_backtest(done, tmp_path, capsys):
    out, command = shutil.copytree(done[0], tmp_path / "out"), done[1]
    before = contents(out / "fold-1")
    more = ["model=lr,fm", "metric=auc", "baseline=fm", f"out={out}"]
    assert main(["backtest", *command, *more]) == 0
    assert before.items() <= contents(out / "fold-1").items()
    folds = [predictions(out, fold, "fm_seed-0") for fold in (1, 2, 3)]
    mean = np.mean([roc_auc_score(rows["label"], rows["score"]) for rows in folds])
    assert f"{mean:.4f}" in capsys.readouterr().out
    line = pd.read_csv(out / "backtest.csv").set_index("model").loc["fm"]
    assert (line["auc"], line["verdict"]) == (pytest.approx(mean), "baseline")


@pytest.mark.parametrize("change", ["folds=2", "period=20h", "trainer.max_steps=3", "model=fm"])
def test_a_backtest_is_never_overwritten(done, change):
    out, command, _ = done
    before = contents(out)
    with pytest.raises(InputError, match="never overwritten"):
        gmtctr.backtest(*command, change, out=out)
    with pytest.raises(InputError, match="never overwritten"):
        gmtctr.backtest(*command, out=out / "fold-1")
    assert contents(out) == before


def test_a_job_that_fails_is_named_and_left_out(done, tmp_path):
    rates = "trainer.learning_rate=0.1,1e36"
    settings = [own for own in done[1] if not own.startswith("model=")]
    found = gmtctr.backtest(*settings, "model=fm", rates, "folds=2", out=tmp_path / "out")
    assert sorted(found.failures) == [f"fold-{k}/fm_learning_rate-1e+36_seed-0" for k in (1, 2)]
    assert sorted(found.table["model"]) == ["fm", "old"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("data.time=null", "needs data.time=COLUMN"),
        ("data.split.random=true", "Add data.split.random=false"),
        ("data.split.dates=[2024-01-05,2024-01-06]", "add data.split.dates=null"),
        ("folds=8 period=1d", "fold 1 has 0 training rows"),
        ("folds=3 period=1m", "fewer folds or a longer period="),
        ("folds=1", "folds: "),
        ("folds=1000", "folds: "),
        ("folds=2,3", "folds takes one value"),
        ("period=soon", "'soon' is not a duration"),
        ("metric=page_auc", "Train with data.page=COLUMN"),
        ("data.weight=null,old", "would be tested on different rows"),
        ("folds=2 trainer.device=tpu", "trainer.device"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(done, tmp_path, capsys, change, message):
    assert main(["backtest", done[1][0], *QUICK, *shlex.split(change), f"out={tmp_path}/out"]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_clicks_alone_with_times_that_are_no_dates_get_equal_periods(tmp_path):
    rows = fashions(4).query("click == 1").assign(time=lambda rows: np.arange(len(rows)) / 4)
    data = [saved(rows, tmp_path), *QUICK, "data.label=null", "features.history=true"]
    found = gmtctr.backtest(*data, folds=2, out=tmp_path / "out")
    assert np.ptp(found.periods["rows"]) <= 4  # a positive and its negatives
    assert float(found.periods["start"][1]) == predictions(tmp_path / "out", 2)["time"].min()
    assert found.decay["aged"].notna().all()


def test_no_fold_uses_a_label_that_arrived_after_its_period_began(tmp_path):
    """Labels take up to six hours. Those of a further target take longer than the last period."""
    rows, wait = fashions(), 6 * 3600
    rows["click_time"] = (rows["time"] + wait - 1).where(rows["click"] == 1).astype("Int64")
    rows["buy"] = rows["click"] * (rows["item"] % 4 == 0)
    late = ["data.label_time=click_time", "data.window=6h", "folds=2", "period=1d"]
    late += ["data.targets=[{name: buy, window: 36h}]", "data.baseline_score=old"]
    found = gmtctr.backtest(saved(rows, tmp_path), *QUICK, *late, out=tmp_path / "a")
    assert found.periods["end"].iloc[-1] == "2024-01-08 18:00:00"
    assert found.table["test_rows"].tolist() == [800, 800]
    first, last = (predictions(tmp_path / "a", fold) for fold in (1, 2))
    assert last["label_buy"].isna().all()
    bought = first.dropna(subset="label_buy")
    expected = roc_auc_score(bought["label_buy"], bought["score_buy"])
    assert found.targets["auc"].tolist() == pytest.approx([expected])

    start = pd.Timestamp(found.periods["start"][0]).timestamp()
    unseen = (rows["click_time"] >= start).fillna(False) & (rows["time"] < start)
    assert unseen.any()
    rows.loc[unseen, ["click", "buy", "click_time"]] = 0
    gmtctr.backtest(saved(rows, tmp_path), *QUICK, *late, out=tmp_path / "b")
    assert predictions(tmp_path / "b", 1)["score"].equals(first["score"])
    assert not predictions(tmp_path / "b", 2)["score"].equals(last["score"])


def test_a_launcher_is_given_every_fold_at_once(done, tmp_path, monkeypatch):
    launched = []

    def launch(name, settings, jobs, out):
        launched.append((name, list(jobs)))
        return sweep.one_by_one(jobs, out)

    monkeypatch.setattr(launchers, "_launch", launch)
    gmtctr.backtest(*done[1], "folds=2", "hydra/launcher=joblib", out=tmp_path / "out")
    assert launched == [("joblib", ["fold-1/lr_seed-0", "fold-2/lr_seed-0"])]
