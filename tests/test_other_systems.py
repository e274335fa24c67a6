"""What differs on Windows, on macOS and with GPUs, tried against mocks on Linux."""

import ctypes
import logging
import os
import sys
from pathlib import Path

import pytest
import torch

import gmtctr
from gmtctr.config.command import Command
from gmtctr.config.compose import compose_job
from gmtctr.experiments.processes import _environment
from gmtctr.models.lightgbm import library
from gmtctr.nn.attention import plain_attention
from gmtctr.training.distributed.process_group import ProcessGroup
from tests.logs import planted, train_on

STEP = "trainer.max_steps=1"


@pytest.mark.skipif(sys.platform != "linux", reason="the mock reads /proc")
def test_a_job_needs_to_delete_no_open_file_as_on_windows(tmp_path, monkeypatch):
    unlink, refused = os.unlink, []

    def unless_open(path, *, dir_fd=None):
        whole = Path("" if dir_fd is None else f"/proc/self/fd/{dir_fd}", path).resolve()
        if whole in {each.resolve() for each in Path("/proc/self/fd").iterdir()}:
            refused.append(whole.name)
            raise PermissionError(13, "The file is being used by another process", str(path))
        unlink(path, dir_fd=dir_fd)

    monkeypatch.setenv("GMTCTR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "unlink", unless_open)
    run, _ = train_on(planted(200), tmp_path, "model=lr", STEP)
    gmtctr.predict(run, tmp_path / "log.csv", tmp_path / "scores.csv")
    assert "lock" in refused
    assert not [*run.glob(".*"), *(tmp_path / "cache" / "scratch").iterdir()]


def test_on_macos_lightgbm_keeps_to_one_thread(monkeypatch):
    native, most = library().basic._LIB, ctypes.c_int()
    try:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "darwin")
            library()
        native.LGBM_GetMaxThreads(ctypes.byref(most))
    finally:
        native.LGBM_SetMaxThreads(-1)
    assert most.value == 1


@pytest.fixture
def cards(monkeypatch):
    def install(count, working=True):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: working)

    return install


def test_with_an_old_driver_training_uses_the_cpu_and_says_so(cards, tmp_path, caplog):
    cards(1, working=False)
    with pytest.raises(gmtctr.InputError, match=r"driver, or give trainer\.device=cpu"):
        train_on(planted(200), tmp_path, "model=lr", STEP, "trainer.device=cuda")
    for device in ("cpu", "auto"):
        with caplog.at_level(logging.INFO, "gmtctr"):
            train_on(planted(200), tmp_path / device, "model=lr", STEP, f"trainer.device={device}")
        assert "device: cpu" in caplog.text
        assert ("Update its driver" in caplog.text) == (device == "auto")


def test_jobs_that_run_side_by_side_take_the_cards_in_turn(cards):
    cards(4)
    assert [ProcessGroup(job=k).device("auto").index or 0 for k in range(6)] == [0, 1, 2, 3, 0, 1]
    pairs = [ProcessGroup(rank, 2, rank, job=k).device("cuda") for k in range(3) for rank in (0, 1)]
    assert [device.index for device in pairs] == [0, 1, 2, 3, 0, 1]
    assert ProcessGroup(job=3).device("cuda:1").index == 1


@pytest.mark.parametrize(
    ("settings", "visible", "expected"),
    [
        ([], "2,3", "2,3"),
        *(
            ([f"hydra.launcher.gpus_per_node={n}"], None, gpus)
            for n, gpus in ((1, "0,1"), (0, "own"))
        ),
    ],
)
def test_submitit_local_hides_no_card(cards, tmp_path, monkeypatch, settings, visible, expected):
    orders, limits = [], []

    class Launcher:
        def __init__(self, plugins, context, task, config):
            orders.extend(task.args[0])
            limits.append(config.hydra.launcher.timeout_min)

    cards(2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    launch = Command(["hydra/launcher=submitit_local", *settings], {}, True).launcher(tmp_path)
    monkeypatch.setattr(
        "hydra.core.plugins.Plugins.instantiate_launcher", lambda *given: Launcher(*given)
    )
    with pytest.raises(gmtctr.InputError, match="given up"):  # The mock launches nothing.
        launch(dict.fromkeys("ab", compose_job({})), tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "own")  # as submitit sets it for its task
    assert [order.number for order in orders] == [0, 1]
    assert limits[0] > 24 * 60
    environments = [os.environ | _environment(order) for order in orders]
    assert [each["CUDA_VISIBLE_DEVICES"] for each in environments] == [expected] * 2


def test_no_lstm_is_differentiated_in_eval_mode_which_cudnn_refuses(tmp_path, monkeypatch):
    forward, modes = torch.nn.LSTM.forward, []

    def noting(self, *arguments):
        result, mode = forward(self, *arguments), self.training
        if result[0].data.requires_grad:
            result[0].data.register_hook(lambda gradient: modes.append(mode))
        return result

    monkeypatch.setattr(torch.nn.LSTM, "forward", noting)
    train_on(planted(200), tmp_path, "model=dsin", STEP)
    assert modes == [True, True]  # the warm-up and the step


def test_the_link_biass_gradient_is_summed_in_float32(monkeypatch):
    """The CPU's scatter may sum more exactly than CUDA's, so the test looks at the type."""
    qkv = torch.randn(8, 3, 1, 4, dtype=torch.bfloat16)
    bias, links = torch.zeros(1, 16, requires_grad=True), torch.ones(1, 8, 8, dtype=torch.uint8)
    gather, types = torch.Tensor.gather, []
    monkeypatch.setattr(
        torch.Tensor,
        "gather",
        lambda self, *given: types.append(self.dtype) or gather(self, *given),
    )
    mixed = plain_attention(qkv, torch.tensor([0, 8]), scale=1, links=links, bias=bias)
    assert (types, mixed.dtype) == ([torch.float32], torch.bfloat16)
