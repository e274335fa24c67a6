from pathlib import Path

import numpy as np
import pytest

import gmtctr
from gmtctr import InputError
from gmtctr.cli import main
from gmtctr.config.compose import compose_job
from gmtctr.runs.folder import Run
from gmtctr.training.step import Stepper
from tests.logs import planted, planted_items

COLUMNS = ["data.user=user", "data.item=item", "data.label=click", "data.context=[surface,price]"]
OLD = ["data.path=old.csv", *COLUMNS, "data.time=time"]
FM = [*OLD, "model=fm", "trainer.max_steps=10"]
STILL = ["trainer.learning_rate=1e-30", "trainer.max_steps=1"]


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = planted(1200)
    rows.loc[600::3, "item"] = "newcomer"  # the most frequent now, so every code moves
    rows[:600].to_csv("old.csv", index=False)
    rows.to_csv("new.csv", index=False)
    planted_items().drop(columns="length").to_csv("items.csv", index=False)
    return rows


@pytest.mark.parametrize("model", ["deepfm", "fnn", "din"])
def test_each_value_keeps_its_embedding_and_a_new_one_starts_as_unknown(rows, model):
    settings = ["data.context=[surface]", "data.items=items.csv", "trainer.max_steps=30"]
    gmtctr.train(*OLD, *settings, "head.calibrate=false", model=model, out="old")
    gmtctr.train("data.path=new.csv", *STILL, init_from="old", out="new")
    vocabularies = [Run.open(Path(run)).dataset().entities["item"] for run in ("old", "new")]
    assert [v.encoders.fitted[0]["value"][0].as_py() == "newcomer" for v in vocabularies] == [0, 1]
    asked = rows[:600].assign(item=np.where(rows.index[:600] % 9, rows["item"][:600], "newcomer"))
    before, after = (gmtctr.predict(run, asked)["score"] for run in ("old", "new"))
    assert before.std() > 0.005
    # Even a step that moves no weight moves the running statistics of DIN's activation.
    np.testing.assert_allclose(after, before, atol=1e-4 if model == "din" else 1e-6)


def test_weights_follow_a_vector_column_into_its_new_components(rows):
    vectors = np.random.default_rng(0).normal(size=(20, 3))
    far = np.array([1.5, -4.0, 5.0])  # two newcomers turn the axes, and leave the centre at zero
    vectors = [*(vectors - vectors.mean(axis=0)), far, -far]
    planted_items()[["item"]].assign(vector=vectors).to_parquet("items.parquet")
    rows.loc[600::3, "item"] = ["i20", "i21"] * 100
    rows.to_csv("new.csv", index=False)
    own = "data.items=items.parquet", "data.context=[surface]", "head.calibrate=false"
    gmtctr.train(*FM, *own, "trainer.learning_rate=0.05", out="old")
    gmtctr.train("data.path=new.csv", *STILL, init_from="old", out="new")
    before, after = (gmtctr.predict(run, rows[:600])["score"] for run in ("old", "new"))
    assert before.std() > 0.005
    np.testing.assert_allclose(after, before, atol=1e-5)


def test_the_weights_that_it_starts_with_are_kept_unless_training_beats_them():
    first = gmtctr.train(*OLD, "data.items=items.csv", "trainer.max_steps=30", out="old")
    harmful = "trainer.learning_rate=1", "trainer.monitor=logloss"
    second = gmtctr.train("init_from=old", *harmful, out="same")
    assert [point["epoch"] for point in second["curve"]] == [0, 1]
    assert (second["test"], second["best"][0]["epochs"]) == (first["test"], 0)
    third = gmtctr.train("init_from=old", "data.path=new.csv", out="new")
    assert (third["model"], third["rows"]["train"]) == ("gmt", 960)
    assert third["curve"][0]["auc"] > 0.7


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["data.split.fractions=[0.6,0.2,0.2]"], "120 validation or test rows are no later"),
        (["data.context=[surface]"], "has the numeric context column 'price' where"),
        (["model.embedding.dim=3"], "another shape, at embedding.table"),
        (["model.embedding.numeric=buckets"], "another shape"),
        (["model=dnn"], "is a run of fm, not of dnn"),
        (["model=lightgbm"], "for neural models"),
        (["init_from=absent"], "absent is not a finished run"),
    ],
)
def test_a_start_that_would_leak_or_does_not_fit_is_refused(changes, message):
    gmtctr.train(*FM, out="old")
    with pytest.raises(InputError, match=message):
        gmtctr.train("init_from=old", *changes, out="new")
    assert not Path("new").exists()


@pytest.mark.parametrize("ids", [COLUMNS[:2], []])
def test_an_untimed_log_may_not_be_tested_on_rows_of_the_earlier_run(rows, caplog, ids):
    gmtctr.train(OLD[0], *ids, *COLUMNS[2:], *FM[-2:], "data.time=null", out="old")
    with pytest.raises(InputError, match=r"test rows are rows that init_from=.* was trained"):
        gmtctr.train("init_from=old", "data.path=new.csv", out="new")
    gmtctr.train("init_from=old", "data.min_count=4", out="same")
    part = np.repeat(["train", "valid", "test"], [1000, 100, 100])
    rows.assign(price=rows["price"] * 2, part=part).to_csv("new.csv", index=False)
    gmtctr.train("init_from=old", "data.path=new.csv", "data.split.column=part", out="new")
    assert "ranks of the numeric context column 'price' have moved" in caplog.text


def test_a_refit_repeats_the_best_epochs_and_the_rate_on_all_rows(monkeypatch):
    schedule = "trainer.learning_rate=0.003", "trainer.rate_decay=0.9", "trainer.max_epochs=12"
    stalling = "trainer.patience=9", "trainer.embedding_prior=200"  # before the best epoch
    first = gmtctr.train(*OLD, "model=fm", *schedule, *stalling, out="old")
    (best,) = first["best"]
    assert best["epochs"] == max(first["curve"], key=lambda point: point["auc"])["epoch"]
    assert best["decays"]
    decays, real = [], Stepper.decay_rate
    monkeypatch.setattr(
        Stepper, "decay_rate", lambda self, by: decays.append(self.steps / 34) or real(self, by)
    )
    metrics = gmtctr.train(refit="old", out="all")
    assert metrics["rows"] == {"train": 600, "valid": 0, "test": 0}
    trained = metrics["train_rows_per_second"] * metrics["train_seconds"]
    assert trained == pytest.approx(600 * best["epochs"], abs=18)  # a step's rows
    assert decays[:-1] == pytest.approx(best["decays"], abs=1 / 34)
    assert (metrics["valid"], metrics["test"], metrics["curve"]) == (None, None, [])


def test_a_refit_of_trees_has_as_many_of_them():
    gmtctr.train(*OLD, "model=lightgbm", "model.counters=false", out="old")
    gmtctr.train(refit="old", out="all")
    counts = [Path(run, "trees.txt").read_text().count("\nTree=") for run in ("old", "all")]
    assert 1 < counts[0] == counts[1] < 2000


@pytest.mark.parametrize(
    "data",
    [
        ["visibility=frozen", "data.keep=[watched]", "data.baseline_score=price"],
        ["data.time=null", "model=fnn"],
        ["data.label=null", "model=fm"],
    ],
)
def test_a_refit_scores_rows_and_has_no_figures_of_its_own(rows, capsys, data):
    rows.loc[570:599, "item"] = "late"  # in the test rows alone
    rows[:600].to_csv("old.csv", index=False)
    gmtctr.train(*OLD, "trainer.max_steps=10", *data, out="runs/old")
    assert main(["train", "refit=runs/old", "out=runs/all"]) == 0
    assert "no test figures" in capsys.readouterr().out
    for run, known in (("old", "data.time=null" in data), ("all", True)):
        items = Run.open(Path("runs", run)).dataset().entities["item"]
        assert ("late" in items.encoders.fitted[0]["value"].to_pylist()) == known
    assert gmtctr.predict("runs/all", rows[600:])["score"].between(0, 1).all()
    assert gmtctr.report("runs").table["seeds"].sum() == 1
    for command in (gmtctr.evaluate, gmtctr.report):
        with pytest.raises(InputError, match="was trained on all rows"):
            command("runs/all")
    if "visibility=frozen" in data:
        with pytest.raises(InputError, match="was trained on all rows"):
            gmtctr.explain("runs/all")
        assert "Left out 20 rows" in gmtctr.evaluate("runs/all", rows[580:])["notes"][0]
        assert not gmtctr.evaluate("runs/all", rows[600:])["notes"]
        further = gmtctr.train("init_from=runs/all", "data.path=new.csv", out="further")
        assert further["rows"]["test"] == 120


def test_all_rows_are_trained_on_only_by_a_refit_of_one_job():
    with pytest.raises(InputError, match="refit=RUN turns it off"):
        gmtctr.train(*FM, "data.split.hold_out=false", out="run")
    for command in (gmtctr.sweep, gmtctr.tune):
        with pytest.raises(InputError, match="no figures to compare"):
            command("refit=old", out="run")


def test_a_chosen_trainer_changes_only_what_it_names():
    gmtctr.train(*FM, "trainer.id_dropout=0.3", out="old")
    Path("patient.yaml").write_text("patience: 9")
    trainer = compose_job({"init_from": "old", "trainer": "patient.yaml"}).trainer
    assert (trainer.patience, trainer.id_dropout, trainer.batch_size) == (9, 0.3, 512)


def test_a_run_is_built_on_from_any_folder(monkeypatch, rows):
    gmtctr.train(*FM, out="old")
    gmtctr.train("init_from=old", "data.path=new.csv", "trainer.negative_rate=0.5", out="next")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    rows[:900].to_csv("old.csv", index=False)
    assert gmtctr.train(refit="../old", out="a")["rows"]["train"] == 600
    assert gmtctr.train(refit="../next", out="b")["rows"]["train"] == 1200
    assert gmtctr.train("data.path=old.csv", init_from="../old", out="c")["rows"]["train"] == 720


def test_weights_from_another_share_of_negatives_are_not_kept_as_they_are():
    gmtctr.train(*FM, out="old")
    metrics = gmtctr.train("init_from=old", "trainer.negative_rate=0.1", out="new")
    assert metrics["curve"][0]["epoch"] > 0


def test_a_split_by_dates_is_given_anew_for_new_data(rows):
    gmtctr.train(*FM, f"data.split.dates=[{rows['time'][400]},{rows['time'][500]}]", out="old")
    with pytest.raises(InputError, match="was split by dates"):
        gmtctr.train("init_from=old", "data.path=new.csv", out="new")
    further = "init_from=old", "data.path=new.csv", "data.split.fractions=[0.8,0.1,0.1]"
    assert gmtctr.train(*further, out="new")["rows"]["train"] == 960


def test_a_refit_that_would_not_do_as_asked_is_refused():
    gmtctr.train(*FM, out="old")
    with pytest.raises(InputError, match=r"leave trainer\.max_steps out"):
        gmtctr.train("refit=old", "trainer.max_steps=2", out="all")


def test_a_run_that_kept_its_first_weights_says_so_and_can_be_refitted(rows):
    gmtctr.train(*FM, out="old")
    same = gmtctr.train("init_from=old", *STILL, out="same")
    whole = gmtctr.train("refit=same", out="all")
    assert all("keeps the weights of" in run["warnings"][0] for run in (same, whole))
    assert whole["rows"]["train"] == sum(same["rows"].values())
    old, new = (gmtctr.predict(run, rows[:50])["score"] for run in ("same", "all"))
    assert old.corr(new) > 0.99


def test_resume_needs_the_run_to_be_named(capsys):
    assert main(["train", *FM, "resume=true"]) == 1
    assert "needs out=RUN" in capsys.readouterr().err
