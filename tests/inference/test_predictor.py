import json
import shutil

import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr import InputError
from tests.logs import planted, train_on

ROWS = planted()
TEST = ROWS[1350:]
DATA = {"context": ["surface"], "outcomes": ["watched"]}


def trained(folder, *overrides, rows=ROWS):
    return train_on(rows, folder, "trainer.max_steps=40", *overrides, **DATA)[0]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("rolling"))


def scores(run, rows=TEST, **options):
    return gmtctr.predict(run, rows, **options)["score"].to_numpy()


def stored(run):
    return pd.read_parquet(run / "predictions.parquet")["score"].to_numpy()


def test_a_moved_run_needs_neither_its_files_nor_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "old" / "cache"))
    moved = shutil.move(trained(tmp_path / "old"), tmp_path / "elsewhere")
    shutil.rmtree(tmp_path / "old")
    np.testing.assert_allclose(scores(moved), stored(moved), atol=1e-5)


@pytest.mark.parametrize(
    "overrides", [["delay=1h"], ["visibility=frozen"], ["model.scoring_draws=3"]]
)
def test_predict_uses_the_stored_settings(tmp_path, overrides):
    run = trained(tmp_path, *overrides)
    np.testing.assert_allclose(scores(run), stored(run), atol=1e-5)


def test_untimed_test_rows_get_their_stored_scores(tmp_path):
    rows = ROWS.drop(columns="time").assign(line=range(len(ROWS)))
    run, _ = train_on(rows, tmp_path, "trainer.max_steps=10", keep=["line"])
    lines = pd.read_parquet(run / "predictions.parquet")["line"]
    np.testing.assert_allclose(scores(run, rows.iloc[lines]), stored(run), atol=1e-5)


def test_labels_and_outcomes_in_the_input_are_not_read(run):
    flipped = TEST.assign(click=1 - TEST["click"], watched=99)
    np.testing.assert_array_equal(scores(run, flipped), scores(run))


def test_frozen_is_until_the_end_of_training(run):
    frozen = scores(run, visibility="frozen")
    np.testing.assert_array_equal(frozen, scores(run, until=str(ROWS["time"][1200])))
    assert not np.allclose(frozen, scores(run))


def test_a_row_with_no_time_comes_just_after_the_newest_event(run):
    just_after = TEST.assign(time=f"{ROWS['time'].max()}.000001")
    np.testing.assert_array_equal(scores(run, TEST.drop(columns="time")), scores(run, just_after))


def test_no_rows_give_no_scores(run):
    assert len(scores(run, TEST[:0])) == 0


def test_evaluate_repeats_the_test_figures_and_takes_a_delay(run):
    test = json.loads((run / "metrics.json").read_text())["test"]
    for result in (gmtctr.evaluate(run), gmtctr.evaluate(run, TEST)):
        assert result["logloss"] == pytest.approx(test["logloss"], abs=1e-6)
        assert result["slices"]["active users"]["rows"] == test["slices"]["active users"]["rows"]
    late = gmtctr.evaluate(run, delay="6h")
    assert late["delay"] == "6h"
    assert late["logloss"] != pytest.approx(test["logloss"], abs=1e-6)


def test_the_rows_of_a_later_file_see_each_other_as_test_rows_do(tmp_path):
    rows = ROWS.copy()
    rows.loc[1400::3, "user"], rows.loc[1400::7, "item"] = "newcomer", "novelty"
    dates = f"data.split.dates=[{rows['time'][1200]},{rows['time'][1350]}]"
    whole, short = (
        trained(tmp_path / "a", dates, rows=rows),
        trained(tmp_path / "b", dates, rows=rows[:1380]),
    )
    expected = gmtctr.evaluate(whole, rows[1380:])
    result = gmtctr.evaluate(short, rows[1380:].sample(frac=1, random_state=0))
    assert result["logloss"] == pytest.approx(expected["logloss"], abs=1e-6)
    assert result["slices"]["new users"]["rows"] == expected["slices"]["new users"]["rows"] == 1


def test_slices_count_strictly_earlier_rows(run):
    seen = ROWS.groupby("user").cumcount()[1350:]
    slices = gmtctr.evaluate(run)["slices"]
    assert slices["new users"]["rows"] == 0
    assert slices["sparse users"]["rows"] == (seen <= seen.median()).sum()


def test_a_damaged_or_newer_run_is_refused_by_name(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match=r"damaged: weights\.safetensors"):
        scores(copy)
    (copy / "manifest.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer gmtctr"):
        scores(copy)


def test_a_run_holds_no_pickle(run):
    suffixes = {path.suffix for path in run.rglob("*") if path.is_file()}
    assert suffixes == {".json", ".yaml", ".parquet", ".safetensors", ".npy"}


def test_evaluate_refuses_rows_without_their_time_and_predict_says_so(run, caplog):
    with pytest.raises(InputError, match="'time'"):
        gmtctr.evaluate(run, TEST.rename(columns={"time": "when"}))
    with pytest.raises(InputError, match="'time' has an empty value"):
        gmtctr.evaluate(run, TEST.assign(time=TEST["time"].where(TEST.index > 1350)))
    scores(run, TEST.drop(columns="time"))
    assert "has no 'time'" in caplog.text


def test_evaluate_leaves_out_an_untimed_runs_own_rows(tmp_path):
    rows = ROWS.drop(columns="time").drop_duplicates(["user", "item"])
    run = trained(tmp_path, "model=lr", rows=rows)
    tested = json.loads((run / "metrics.json").read_text())["test"]
    figures = gmtctr.evaluate(run, rows)
    assert (figures["rows"], figures["auc"]) == (tested["rows"], pytest.approx(tested["auc"]))
    assert gmtctr.evaluate(run, rows.assign(user="stranger"))["notes"] == []


def test_predict_replaces_only_a_file_of_scores(run, tmp_path):
    ROWS.assign(score=0.5).to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match="not as gmtctr predict left it"):
        gmtctr.predict(run, TEST, tmp_path / "log.csv")
    assert len(pd.read_csv(tmp_path / "log.csv")) == len(ROWS)
    for rows in (TEST, TEST[:5]):
        gmtctr.predict(run, rows, tmp_path / "scores.csv")
    assert len(pd.read_csv(tmp_path / "scores.csv")) == 5


def test_predict_does_not_replace_scores_that_became_the_runs_log(run, tmp_path):
    gmtctr.predict(run, ROWS, log := tmp_path / "scored.csv")
    data = {"path": log, "user": "user", "item": "item", "label": "click"}
    gmtctr.train("model=lr", "trainer.max_steps=1", data=data, out=tmp_path / "next")
    with pytest.raises(InputError, match="would overwrite the input"):
        gmtctr.predict(tmp_path / "next", TEST, log)
