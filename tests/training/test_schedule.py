import re

import pytest

from gmtctr.training.loop import Loop
from gmtctr.training.progress_bar import Outlook
from gmtctr.training.settings import TrainerSettings
from gmtctr.training.step import Stepper
from gmtctr.training.updates.schedule import rate_share
from tests.logs import planted, train_on
from tests.training.test_step import Lookup, batch_of


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({}, [1] * 8),
        ({"warmup_steps": 4}, [0.25, 0.5, 0.75, 1, 1, 1, 1, 1]),
        ({"schedule": "linear", "max_steps": 4}, [0.8, 0.6, 0.4] + [0.2] * 5),
        ({"schedule": "linear", "max_epochs": 4}, [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2]),
        (
            {"schedule": "cosine", "warmup_steps": 2, "schedule_epochs": 2.5},
            [0.5, 1, 0.8, 0.4] + [0.2] * 4,
        ),
    ],
)
def test_the_share_of_the_rate_at_each_step(settings, shares):
    trainer = TrainerSettings(final_rate=0.2, **settings)
    assert [rate_share(trainer, 2, step) for step in range(1, 9)] == pytest.approx(shares)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_step_moves_by_the_schedule_times_the_cuts(sparse):
    settings = TrainerSettings(learning_rate=1, warmup_steps=4, sparse_updates=sparse)
    stepper = Stepper(network := Lookup([0.0]), settings)
    stepper.decay_rate(0.5)
    stepper.step(batch_of([0], [1.0], [0]))  # Adam's first step is its rate
    assert network.embedding.table.item() == pytest.approx(0.125)


@pytest.mark.parametrize(
    ("setting", "validations", "best"),
    [("min_gain=0", 7, 5), ("min_gain=0.01", 5, 5), ("min_epochs=8", 8, 5)],
)
def test_small_gains_add_up_and_their_weights_are_kept(
    tmp_path, monkeypatch, setting, validations, best
):
    metrics = [0.7, 0.706, 0.712, 0.713, 0.714, 0.6, 0.6, 0.6, 0.6]
    monkeypatch.setattr(Loop, "_validate", lambda *_: metrics.pop(0))
    monkeypatch.setattr(Stepper, "step", count_step)
    settings = "model=lr", "trainer.batch_size=16", "trainer.patience=2", f"trainer.{setting}"
    _, found = train_on(planted(640), tmp_path, *settings)  # 32 steps an epoch, 40 a validation
    assert 9 - len(metrics) == validations
    assert found["best"][0]["epochs"] == best * 40 / 32


@pytest.mark.parametrize(
    ("page", "monitor", "validations"),
    [("page", "auc", 3), ("page", "logloss", 5), (None, "auc", 5)],
)
def test_the_least_page_gain_applies_only_to_the_page_auc(
    tmp_path, monkeypatch, page, monitor, validations
):
    metrics = [0.7, 0.701, 0.702, 0.6, 0.6]
    monkeypatch.setattr(Loop, "_validate", lambda *_: metrics.pop(0))
    monkeypatch.setattr(Stepper, "step", count_step)
    rows = planted(640).assign(page=lambda rows: rows.index // 4)
    rows[["user", "time"]] = rows.groupby("page")[["user", "time"]].transform("first")
    settings = "trainer.patience=2", "trainer.min_page_gain=0.01", f"trainer.monitor={monitor}"
    train_on(rows, tmp_path, "model=lr", *settings, page=page)
    assert 5 - len(metrics) == validations


def count_step(stepper, batch, weight, share, meanwhile):
    stepper.steps += 1
    meanwhile()


def test_the_time_left_counts_validation_and_is_a_range_under_early_stopping():
    assert Outlook(130, 3700, 0.5).time_left(100, 50.0) == "0:00:30 to 1:00:00 left"
    assert Outlook(130, 130).time_left(100, 100.0) == "0:00:30 left"


@pytest.mark.parametrize("terminal", ["0", "1"])
def test_the_bar_is_drawn_only_on_a_terminal(tmp_path, monkeypatch, capsys, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    monkeypatch.setenv("TERM", "xterm")
    train_on(planted(640), tmp_path, "model=lr", "trainer.max_steps=5")
    assert bool(re.search(r"\d:\d\d:\d\d left", capsys.readouterr().err)) == (terminal == "1")
