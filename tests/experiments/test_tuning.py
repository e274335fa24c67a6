import json
import math
import multiprocessing
import os
import signal

import pandas as pd
import pytest

import gmtctr
from gmtctr.cli import main
from gmtctr.config.compose import compose_job, compose_searches, config_names
from gmtctr.experiments import tuning
from gmtctr.models.base import NetworkSettings
from tests.logs import planted

LOG = [
    "data.path=log.csv",
    "data.user=user",
    "data.item=item",
    "data.label=click",
    "data.time=time",
]
QUICK = [*LOG, "trainer.max_steps=10"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted(600).to_csv("log.csv", index=False)
    return tmp_path


@pytest.fixture
def jobs(monkeypatch):
    """Stands in for training: validation likes a rate of 0.004, and the test rows the opposite."""
    seen = []

    def run_job(job, out):
        seen.append(job)
        miss = abs(math.log(job.trainer.learning_rate / 0.004))
        return {"valid": {"auc": 1 - miss / 9, "logloss": 3 - miss}, "test": {"auc": miss / 9}}

    monkeypatch.setattr(tuning, "run_job", run_job)
    return seen


def space(folder, text):
    (folder / "mine.yaml").write_text(f"defaults: [lr, _self_]\nsearch: {text}\n")
    return "model=mine.yaml"


def test_the_written_config_repeats_the_best_trial(folder, capsys):
    assert main(["tune", *QUICK, "model=fm,din", "trials=3", "out=tuned"]) == 0
    printed = capsys.readouterr().out
    assert sorted(path.name for path in (folder / "tuned").iterdir()) == [
        *("din.trials.json", "din.yaml", "fm.trials.json", "fm.yaml")
    ]
    for model in ("fm", "din"):
        text = (folder / "tuned" / f"{model}.trials.json").read_text()
        aucs = [trial["valid_auc"] for trial in json.loads(text)["trials"]]
        metrics = gmtctr.train(*LOG, f"model=tuned/{model}.yaml", out=model)
        assert len({trial["valid_logloss"] for trial in json.loads(text)["trials"]}) == 3
        assert (metrics["model"], metrics["valid"]["auc"]) == (model, max(aucs))
        assert f"{max(aucs):.4f}" in printed
        assert "test" not in text


@pytest.mark.parametrize("model", config_names("model"))
def test_every_model_has_a_valid_space_and_a_config_that_reads_back(folder, jobs, model):
    (search,) = compose_searches({"model": [model]}).values()
    has_options = type(search.job.model).model_fields.keys() - NetworkSettings.model_fields.keys()
    assert any(key.startswith("model.") for key in search.space) or not has_options
    job = search.job_with(search.suggest([]))
    (folder / f"{model}.yaml").write_text(json.dumps(tuning._as_model_config(job)))
    assert compose_job({"model": f"{model}.yaml"}) == job != search.job


def test_the_search_closes_in_on_what_validates_best(jobs):
    fixed = (
        "trainer.id_dropout=0.5",
        "trainer.embedding_prior=0",
        "model.embedding={numeric: linear}",
    )
    trials = gmtctr.tune(*LOG, "model=lr", *fixed, trials=30, out="tuned")
    assert {tuple(values) for values in trials["values"]} == {(), ("trainer.learning_rate",)}
    assert {job.trainer.id_dropout for job in jobs} == {0.5}
    assert trials["valid_auc"][15:].mean() > trials["valid_auc"][1:7].mean()
    assert compose_job({"model": "tuned/lr.yaml"}).trainer.learning_rate == pytest.approx(
        0.004, 0.1
    )


def test_monitoring_the_log_loss_ranks_by_it(jobs):
    trials = gmtctr.tune(*LOG, "model=fm", "trainer.monitor=logloss", trials=4, out="tuned")
    assert (
        trials["best"].idxmax() == trials["valid_logloss"].idxmin() != trials["valid_auc"].idxmax()
    )


def test_a_stopped_search_resumes_as_if_unbroken_with_equal_shares(jobs, monkeypatch):
    whole, working = gmtctr.tune(*LOG, "model=fm,dnn", trials=9, out="whole"), tuning.run_job
    jobs.clear()

    def stopping(job, out):
        if len(jobs) == 15:
            raise KeyboardInterrupt
        return working(job, out)

    monkeypatch.setattr(tuning, "run_job", stopping)
    assert main(["tune", *LOG, "model=fm,dnn", "trials=9", "out=parts"]) == 130
    monkeypatch.setattr(tuning, "run_job", working)
    resumed = gmtctr.tune(*LOG, "model=fm,dnn", "trainer.threads=1", trials=9, out="parts")
    pd.testing.assert_frame_equal(resumed, whole)
    assert [job.model.name for job in jobs] == ["fm", "dnn"] * 9


def die_in_a_trial(command):
    def run_job(job, out):
        out.mkdir()
        (out / "weights").touch()
        os.kill(os.getpid(), signal.SIGKILL)

    tuning.run_job = run_job
    main(command)


def test_the_trial_of_a_killed_search_is_cleared_from_the_cache(folder, monkeypatch, jobs):
    monkeypatch.setenv("GMTCTR_CACHE", str(folder / "cache"))
    command = ["tune", *QUICK, "model=lr", "trials=1", "out=tuned"]
    process = multiprocessing.get_context("spawn").Process(target=die_in_a_trial, args=[command])
    process.start()
    process.join()
    assert len(list(folder.glob("cache/**/weights"))) == 1
    assert main(command) == 0
    assert not list(folder.glob("cache/**/weights"))


def test_a_trial_that_diverges_is_counted_and_never_chosen(folder):
    model = space(folder, "{trainer.learning_rate: [1e36]}")
    trials = gmtctr.tune(*QUICK, model, trials=9, out="tuned")
    assert trials["error"][1:].str.contains("not finite").all()
    assert trials["best"].tolist() == [True] + [False] * 8


def test_a_config_of_the_users_in_place_of_the_best_is_not_rewritten(folder, jobs):
    gmtctr.tune(*LOG, "model=fm", trials=1, out="tuned")
    (folder / "tuned" / "fm.yaml").write_text("mine")
    with pytest.raises(gmtctr.InputError, match="never overwritten"):
        gmtctr.tune(*LOG, "model=fm", trials=2, out="tuned")


def test_nothing_is_overwritten_or_mixed(folder, jobs):
    gmtctr.tune(*LOG, "model=fm", trials=2, out="tuned")
    (folder / "tuned" / "lr.yaml").write_text("mine")
    (folder / "tuned" / "dnn.trials.json").write_text("{")
    before = {path: path.read_text() for path in (folder / "tuned").iterdir()}
    for change in ("seed=1", "data.min_count=2", "model.embedding.dim=4", "model=lr", "model=dnn"):
        with pytest.raises(gmtctr.InputError, match="never overwritten"):
            gmtctr.tune(*LOG, "model=fm", change, trials=3, out="tuned")
    assert before == {path: path.read_text() for path in (folder / "tuned").iterdir()}


@pytest.mark.parametrize(
    ("search", "change", "message"),
    [
        ("{trainer.patienc: [1]}", "seed=0", "Did you mean 'patience'"),
        ("{trainer.patience: {low: 1, high: 3}}", "seed=0", "trainer.patience"),
        ("{trainer.clip: {low: 2, high: 1}}", "seed=0", "low must be below high"),
        ("{trainer.recency: {low: 0, high: 1, log: true}}", "seed=0", "above 0"),
        ("{trainer.clip: 3}", "seed=0", "a list of choices"),
        ("{trainer.clip.x: [3]}", "seed=0", "no setting trainer.clip.x"),
        ("{data.seed: [1, 2]}", "seed=0", "under model, trainer or graph"),
        ("[a]", "seed=0", "mine.yaml"),
        ("{}", "seed=0,1", "one value of anything else"),
        ("{}", "trials=0", "trials"),
        ("{}", "trials=many", "trials"),
        ("{}", "data.user=usr", "no column 'usr'"),
        ("{}", "trainer.device=tpu", "trainer.device"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(folder, capsys, search, change, message):
    assert main(["tune", *QUICK, space(folder, search), change, "out=tuned"]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (folder / "tuned").exists()


def test_pages_decide_a_search_where_there_are_any(monkeypatch, capsys):
    def run_job(job, out):
        rate = job.trainer.learning_rate
        pages = dict.fromkeys(("page_auc", "page_ndcg", "page_mrr"), 0.5 + rate)
        return {"valid": {"auc": 0.9 - rate, "logloss": rate, **pages}}

    monkeypatch.setattr(tuning, "run_job", run_job)
    settings = ["data=simulated_pages", "data.simulate.rows=600", "model=lr", "trials=5"]
    trials = gmtctr.tune(*settings, out="tuned")
    best = trials["best"].idxmax()
    assert best == trials["valid_page_auc"].idxmax() != trials["valid_auc"].idxmax()
    assert main(["tune", *settings, "out=tuned"]) == 0
    printed = capsys.readouterr().out
    assert "best page AUC" in printed
    assert f"{trials['valid_page_auc'][best]:.4f}" in printed


# What the first release wrote for this log.
FIRST_KEYS = {
    "gmt": "f16594ea521cbf569510",
    "lightgbm": "e4ceb7afdabdb57f6f0a",
    "deepfm": "b6b256bc7c1b1cb8185c",
}


@pytest.mark.parametrize("model", FIRST_KEYS)
def test_a_search_of_the_first_release_goes_on_with_its_own_settings(folder, jobs, model):
    lines = (f"u{k % 7},i{k % 5},{1700000000 + k},{k % 3 % 2}\n" for k in range(200))
    (folder / "log.csv").write_bytes("".join(["user,item,time,click\n", *lines]).encode())
    trial = {"values": {}, "valid_auc": 0.75, "valid_logloss": 0.5, "error": None}
    record = {"format_version": 1, "key": FIRST_KEYS[model], "trials": [trial]}
    (folder / "tuned").mkdir()
    (folder / "tuned" / f"{model}.trials.json").write_text(json.dumps(record))
    for trials in (2, 3):
        assert gmtctr.tune(*LOG, model=model, trials=trials, out="tuned")["valid_auc"][0] == 0.75
    assert [job.head.calibrate for job in jobs] == [False, False]
    with pytest.raises(gmtctr.InputError, match="other settings"):
        gmtctr.tune(*LOG, model=model, seed=1, out="tuned")
