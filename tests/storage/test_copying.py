"""No run or cache entry changes through another, and a sweep stores a long log once."""

import shutil

import numpy as np
import pytest

import gmtctr
from gmtctr import InputError
from gmtctr.experiments import job
from gmtctr.runs.folder import Run
from gmtctr.storage import cache_root, copying
from tests.logs import COLUMNS, planted, train_on

ROWS, OTHER = planted(300), planted(300, seed=1)
QUICK = ("model=lr", "trainer.max_steps=2")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "cache"))


def copy_over(source, target):
    """As `cp -r source/. target/` does: it opens each file that exists, and writes to it."""
    shutil.copytree(source, target, dirs_exist_ok=True, copy_function=shutil.copyfile)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def inodes(folder):
    return {path.stat().st_ino for path in folder.rglob("*.npy")}


def scores(run):
    return gmtctr.predict(run, ROWS[:20])["score"].to_numpy()


def test_a_run_copied_over_another_changes_nothing_else(tmp_path):
    a, b, c = (
        train_on(rows, tmp_path / name, *QUICK)[0]
        for name, rows in zip("abc", (ROWS, ROWS, OTHER), strict=True)
    )
    before = contents(b), contents(cache_root())
    copy_over(c, a)
    assert (contents(b), contents(cache_root())) == before
    np.testing.assert_array_equal(scores(a), scores(c))

    for leftover in ("correction.json", "data/log/weight.npy"):
        (b / leftover).write_text("{}")
        with pytest.raises(InputError, match=f"{leftover} is left from another run"):
            Run.open(b)
        (b / leftover).unlink()


def test_a_sweep_shares_a_long_log_under_a_name_that_no_other_run_has(tmp_path, monkeypatch):
    monkeypatch.setattr(copying, "_SHARED_FROM", 0)
    monkeypatch.setattr(copying, "_clone", lambda old, new: False)
    for name, rows in [("first", ROWS), ("second", OTHER)]:
        rows.to_csv(tmp_path / "log.csv", index=False)
        data = {"path": tmp_path / "log.csv", "time": "time", **COLUMNS}
        gmtctr.sweep(*QUICK, "seed=0,1", data=data, out=tmp_path / name)
    a, b, c = (
        tmp_path / name for name in ("first/lr_seed-0", "first/lr_seed-1", "second/lr_seed-0")
    )
    assert inodes(a) == inodes(b)
    assert inodes(a)
    assert not inodes(a) & inodes(cache_root())
    assert not list(a.parent.glob(".*"))

    before = contents(b)
    copy_over(c, a)
    assert contents(b) == before
    np.testing.assert_array_equal(scores(a), scores(c))
    expected = scores(b)
    shutil.rmtree(a), shutil.rmtree(cache_root())
    np.testing.assert_array_equal(scores(b.rename(tmp_path / "moved")), expected)


@pytest.mark.parametrize("pattern", ["data/*/log/label.npy", ".records/data/*.json"])
def test_a_cache_that_is_cleaned_during_training_gives_no_damaged_run(
    tmp_path, monkeypatch, pattern
):
    def cleaning(*arguments, write=job.write_run):
        next(cache_root().glob(pattern)).unlink()
        write(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(job, "write_run", cleaning)
        with pytest.raises(InputError, match="changed or deleted while it was in use"):
            train_on(ROWS, tmp_path, *QUICK)
    assert not (tmp_path / "run" / "manifest.json").exists()
    assert len(scores(train_on(ROWS, tmp_path, *QUICK, "resume=true")[0])) == 20
