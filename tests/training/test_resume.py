import json
import os
import signal
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import gmtctr
from gmtctr import InputError
from gmtctr.cli import main
from gmtctr.training.distributed import scoring
from gmtctr.training.step import Stepper
from gmtctr.training.workspace import Workspace
from tests.logs import planted

LOG = ["data.path=log.csv", "data.user=user", "data.item=item", "data.label=click"]
LOG += ["data.time=time", "data.context=[surface,price]"]
FM = [*LOG, "model=fm", "trainer.max_steps=20"]
NOISY = ["model.hidden=[8]", "model.dropout=0.3", "model.batch_norm=true"]
STALLING = ["trainer.learning_rate=0.1", "trainer.rate_decay=0.5", "trainer.patience=2"]
SCHEDULED = ["trainer.warmup_steps=20", "trainer.schedule=cosine", "trainer.schedule_epochs=3"]
SCHEDULED += ["trainer.min_gain=0.02"]
CHECKPOINT = Path("run/checkpoint.safetensors")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted(700).to_csv("log.csv", index=False)
    return tmp_path


@contextmanager
def interrupted(owner, name, call, action=lambda: signal.raise_signal(signal.SIGINT)):
    """Does `action` in the middle of that call of a function. Gives the list of its calls."""
    real, calls = getattr(owner, name), []

    def counted(*arguments):
        calls.append(arguments)
        if len(calls) == call:
            action()
        return real(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, counted)
        yield calls


def stop_at(step, *settings):
    with interrupted(Stepper, "step", step), pytest.raises(KeyboardInterrupt):
        gmtctr.train(*settings, out="run")


def result(run):
    metrics = json.loads(Path(run, "metrics.json").read_text())
    del metrics["train_seconds"], metrics["train_rows_per_second"]
    names = sorted(path.name for path in Path(run).iterdir())
    return metrics, names, Path(run, "weights.safetensors").read_bytes()


def crash():
    raise ZeroDivisionError


@pytest.mark.parametrize(
    "settings",
    [
        ["model=deepfm", *NOISY, *STALLING, "trainer.recency=1"],
        ["model=deepfm", *NOISY, *STALLING, "trainer.sparse_updates=true"],
        ["model=deepfm", *NOISY, *STALLING, *SCHEDULED],
        ["model=fnn", *NOISY, "trainer.max_epochs=2"],
        ["model=gmt", "model.layer_dropout=0.2", "trainer.max_steps=45"],
    ],
    ids=["stalling", "sparse", "scheduled", "pretrained", "graph"],
)
def test_a_run_stopped_again_and_again_ends_as_an_unbroken_one(settings):
    with interrupted(Stepper, "step", 0) as steps:
        whole = gmtctr.train(*LOG, *settings, out="whole")
    assert "trainer.patience=2" not in settings or whole["curve"][-1]["epoch"] < 30
    left = len(steps)
    for stretch in (13, 27, 45, 45):  # the second ends just before a validation
        if stretch <= left:
            stop_at(stretch, *LOG, *settings, "resume=true")
            left -= stretch
    with interrupted(Stepper, "step", 0) as steps:
        gmtctr.train(*LOG, *settings, resume=True, out="run")
    assert len(steps) == left
    assert result("run") == result("whole")


@pytest.mark.parametrize("call", [1, 2], ids=["in validation", "in the final scoring"])
def test_a_stop_while_scoring_loses_no_step(call):
    gmtctr.train(*FM, out="whole")
    with interrupted(scoring, "score_batches", call), pytest.raises(KeyboardInterrupt):
        gmtctr.train(*FM, out="run")
    with interrupted(Stepper, "step", 1, crash):
        gmtctr.train(*FM, resume=True, out="run")
    assert result("run") == result("whole")


def test_a_crash_goes_back_to_the_last_timed_checkpoint():
    gmtctr.train(*FM, out="whole")
    with interrupted(Stepper, "step", 8, crash), pytest.raises(ZeroDivisionError):
        gmtctr.train(*FM, "trainer.checkpoint_seconds=0", out="run")
    with interrupted(Stepper, "step", 0) as steps:
        gmtctr.train(*FM, "trainer.threads=1", resume=True, out="run")
    assert len(steps) == 13
    assert result("run") == result("whole")


@pytest.mark.parametrize("call", [1, 3, 6])
def test_a_run_that_was_being_moved_into_place_is_completed(call):
    gmtctr.train(*FM, out="whole")
    with interrupted(Path, "rename", call, crash), pytest.raises(ZeroDivisionError):
        gmtctr.train(*FM, out="run")
    with pytest.raises(InputError):
        gmtctr.evaluate("run")
    gmtctr.train(*FM, resume=True, out="run")
    assert result("run") == result("whole")


def test_sigterm_saves_and_the_messages_say_how_to_go_on(capsys):
    with interrupted(Stepper, "step", 7, lambda: signal.raise_signal(signal.SIGTERM)):
        assert main(["train", *FM, "out=run"]) == 130
    assert "Saved step 7. Add out=run resume=true" in capsys.readouterr().err
    before = CHECKPOINT.read_bytes()
    assert main(["train", *FM, "out=run"]) == 1
    assert "unfinished run, which is never overwritten. Add resume=true" in capsys.readouterr().err
    assert main(["train", "-m", *FM, "out=run"]) == 1
    assert (list(Path("run").iterdir()), CHECKPOINT.read_bytes()) == ([CHECKPOINT], before)
    assert main(["train", *FM, "resume=true", "out=run"]) == 0


def test_a_second_ctrl_c_does_not_wait():
    def twice():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)

    with interrupted(Stepper, "step", 3, twice), pytest.raises(KeyboardInterrupt):
        gmtctr.train(*FM, out="run")
    assert not Path("run").exists()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_training_goes_on_if_the_signal_has_a_handler_that_returns():
    saved = []
    theirs = signal.signal(signal.SIGTERM, lambda *_: saved.append(CHECKPOINT.exists()))
    try:
        with interrupted(Stepper, "step", 3, lambda: signal.raise_signal(signal.SIGTERM)):
            assert gmtctr.train(*FM, out="run")["curve"]
    finally:
        signal.signal(signal.SIGTERM, theirs)
    assert saved == [True]


def flip(place):
    content = bytearray(CHECKPOINT.read_bytes())
    content[place(content)] ^= 1
    CHECKPOINT.write_bytes(content)


def from_the_future():
    with safe_open(CHECKPOINT, "pt") as file:
        header = file.metadata() | {"format_version": "2"}
    save_file(load_file(CHECKPOINT), "newer", header)
    Path("newer").replace(CHECKPOINT)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda: ["trainer.learning_rate=0.5"], r"trainer.learning_rate=0.\d+, not 0.5"),
        (lambda: ["seed=1"], "seed=0, not 1"),
        (lambda: ["trainer.warmup_steps=5"], "trainer.warmup_steps=0, not 5"),
        (lambda: planted(701).to_csv("log.csv", index=False), "from other data"),
        (lambda: flip(lambda content: -1), "checkpoint.safetensors is damaged"),
        (lambda: flip(lambda content: content.index(b"stalls") + 10), "is damaged"),
        (lambda: CHECKPOINT.write_bytes(CHECKPOINT.read_bytes()[:-9]) and [], "is damaged"),
        (lambda: CHECKPOINT.write_bytes(b"") and [], "is damaged"),
        (from_the_future, "has format 2, which needs a newer gmtctr"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_and_kept(harm, message):
    stop_at(3, *FM)
    changes, before = harm() or [], CHECKPOINT.read_bytes()
    with pytest.raises(InputError, match=message):
        gmtctr.train(*FM, *changes, resume=True, out="run")
    assert (list(Path("run").iterdir()), CHECKPOINT.read_bytes()) == ([CHECKPOINT], before)


def test_resuming_a_finished_run_changes_nothing():
    first = gmtctr.train(*FM, resume=True, out="run")
    assert gmtctr.train(*FM, resume=True, out="run") == first
    with pytest.raises(InputError, match="other settings"):
        gmtctr.train(*FM, seed=1, resume=True, out="run")
    with pytest.raises(InputError, match="never overwritten"):
        gmtctr.train(*FM, resume=True, out=".")
    with pytest.raises(InputError, match="true or false"):
        gmtctr.train(*FM, "resume=run", out="run")


def test_a_file_that_appears_in_the_folder_is_not_overwritten():
    stop_at(3, *FM)
    Path("run/config.yaml").write_text("mine")
    with pytest.raises(InputError, match=r"config\.yaml is in the run's way"):
        gmtctr.train(*FM, resume=True, out="run")
    Path("run/config.yaml").rename("mine.yaml")
    assert gmtctr.train(*FM, resume=True, out="run")["curve"]
    assert Path("mine.yaml").read_text() == "mine"


@pytest.mark.parametrize("resume", [False, True])
def test_two_jobs_cannot_train_into_one_folder(resume):
    def second():
        with pytest.raises(InputError, match="Another process is training into run"):
            gmtctr.train(*FM, resume=resume, out="run")

    with interrupted(Stepper, "step", 5, second):
        assert gmtctr.train(*FM, "trainer.checkpoint_seconds=0", out="run")["curve"]


def test_a_sweep_resumes_the_job_that_was_stopped():
    gmtctr.train(*FM, seed=1, out="whole")
    with interrupted(Stepper, "step", 27), pytest.raises(KeyboardInterrupt):
        gmtctr.sweep(*FM, "seed=0,1,2", out="sweep")
    assert sorted(gmtctr.report("sweep").failures) == ["fm_seed-1", "fm_seed-2"]
    with interrupted(Stepper, "step", 0) as steps:
        assert not gmtctr.sweep(*FM, "seed=0,1,2", out="sweep").failures
    assert len(steps) == 13 + 20
    assert result("sweep/fm_seed-1") == result("whole")


def test_a_sweep_is_not_failed_by_the_jobs_of_another():
    codes = []

    def other():
        codes.append(main(["train", "-m", *FM, "seed=1", "out=sweep"]))

    with interrupted(Stepper, "step", 5, other):
        codes.append(main(["train", "-m", *FM, "seed=0", "out=sweep"]))
    assert codes == [0, 0]


def test_a_sweep_waits_for_a_job_that_is_taken_and_runs_it_if_that_comes_to_nothing():
    taken, waiting = threading.Event(), threading.Event()

    def hold():
        with Workspace(Path("sweep/fm_seed-0")).claimed(resume=False):
            taken.set()
            waiting.wait(60)

    threading.Thread(target=hold).start()
    taken.wait()
    with interrupted(Workspace, "wait", 1, waiting.set) as waits:
        report = gmtctr.sweep(*FM, "seed=0,1", out="sweep")
    assert (len(waits), report.failures, report.table["seeds"].tolist()) == (1, {}, [2])


def test_a_job_takes_a_folder_whose_last_owner_is_just_leaving(monkeypatch):
    workspace, real = Workspace(Path("run")), os.open

    def too_late(path, *arguments, **options):
        if Path(path).name == workspace.lock.name:
            monkeypatch.setattr(os, "open", real)
            workspace.scratch.rmdir()
        return real(path, *arguments, **options)

    monkeypatch.setattr(os, "open", too_late)
    with workspace.claimed(resume=True):
        assert os.open is real
        with pytest.raises(InputError, match="Another process"), workspace.claimed(resume=True):
            pass
