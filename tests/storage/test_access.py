"""What is made from a private log is private too."""

import os
import stat

import pytest

import gmtctr
from gmtctr.experiments import job
from gmtctr.storage import cache_root, scratch_folder, staged
from gmtctr.storage.access import GROUP, PRIVATE, access_of
from tests.logs import COLUMNS, planted

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
QUICK = ("model=lr", "features.history=true", "trainer.max_steps=2")


@pytest.fixture(autouse=True)
def open_by_default(tmp_path, monkeypatch):
    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "cache"))
    theirs = os.umask(0o022)
    yield
    os.umask(theirs)


def log_of_mode(folder, mode):
    planted(300).to_csv(log := folder / "log.csv", index=False)
    log.chmod(mode)
    return log


def train(log, out, *settings):
    gmtctr.train(*QUICK, *settings, data={"path": log, "time": "time", **COLUMNS}, out=out)
    return out


def modes(*places):
    paths = [path for place in places for path in (place, *place.rglob("*"))]
    return {stat.S_IMODE(path.stat().st_mode) for path in paths}


def entries(*kinds):
    return [next((cache_root() / kind).glob("*/")) for kind in kinds]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [(0o600, {0o600, 0o700}), (0o640, {0o640, 0o750}), (0o444, {0o644, 0o755})],
)
def test_the_run_the_cache_and_the_outputs_are_as_open_as_the_log(tmp_path, mode, expected):
    run = train(log := log_of_mode(tmp_path, mode), tmp_path / "run")
    gmtctr.predict(run, log, tmp_path / "scores.csv")
    gmtctr.explain(run, out=tmp_path / "explained")
    gmtctr.build_graph(data={"path": log, "time": "time", **COLUMNS}, out=tmp_path / "graph")
    page = gmtctr.report(run, out=tmp_path).page
    outputs = [page, *(tmp_path / name for name in ("scores.csv", "explained", "graph"))]
    assert modes(run, *outputs, *entries("data", "graphs")) == expected


def test_a_data_frame_is_private(tmp_path):
    run = train(planted(300), tmp_path / "run")
    assert modes(run, *entries("data", "graphs", "frames")) == {0o600, 0o700}


def test_the_scores_of_private_rows_are_private_though_the_run_is_not(tmp_path):
    run = train(log := log_of_mode(tmp_path, 0o644), tmp_path / "run")
    gmtctr.predict(run, log, output := tmp_path / "scores.csv")
    log.chmod(0o600)
    gmtctr.predict(run, log, output)
    assert modes(output) == {0o600}


def test_a_cached_data_set_does_not_hand_on_the_mode_that_the_log_once_had(tmp_path):
    for number, mode in enumerate([0o644, 0o600, 0o644]):
        run = train(log_of_mode(tmp_path, mode), tmp_path / f"run{number}")
        assert modes(run / "manifest.json") == {mode}


def test_the_checkpoint_of_a_private_log_is_in_a_closed_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "write_run", lambda *given: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(log_of_mode(tmp_path, 0o600), tmp_path / "run")
    assert stat.S_IMODE((tmp_path / "run").stat().st_mode) == 0o700


def test_scratch_files_and_drafts_are_in_closed_folders(tmp_path):
    with scratch_folder() as scratch, staged(tmp_path / "file") as draft:
        assert modes(scratch, draft.parent) == {0o700}
        draft.touch()
    assert modes(tmp_path / "file") == {0o644}


def test_our_group_gets_no_access_from_a_file_of_another_group(tmp_path, monkeypatch):
    log = log_of_mode(tmp_path, 0o640)
    assert access_of(log) == GROUP
    monkeypatch.setattr(os, "getegid", lambda: log.stat().st_gid + 1)
    assert access_of(log) == PRIVATE
