import itertools
import os
import threading
import time

import psutil
import pytest
import torch

from gmtctr.nn.kernels.threads import can_shorten_waits
from gmtctr.training import cores
from gmtctr.training.settings import TrainerSettings


@pytest.mark.parametrize(("quota", "allowed", "expected"), [(2, 64, 2), (64, 3, 3), (64, 64, 8)])
def test_threads_keep_within_the_quota_and_the_affinity(monkeypatch, quota, allowed, expected):
    monkeypatch.setattr("gmtctr.quota._quota", lambda: quota)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(allowed), raising=False)
    with cores.using_threads(8):
        with cores.sharing_the_machine():
            assert torch.get_num_threads() == expected
        assert torch.get_num_threads() == 8
    assert cores.usable_cores(100) == 1


@pytest.mark.parametrize(
    ("settings", "count", "graph", "device", "expected"),
    [
        ({}, 4, True, "cpu", (4, 0)),
        ({"loader_share": 0.5}, 1, True, "cpu", (1, 0)),
        ({"loader_share": 0.5}, 2, True, "cpu", (1, 1)),
        ({"loader_share": 0.5}, 2, False, "cpu", (2, 0)),
        ({"loader_share": 0.5}, 64, True, "cpu", (4, 5)),
        ({"loaders": 3}, 4, False, "cpu", (1, 3)),
        ({"threads": 4, "loader_share": 0.5}, 5, True, "cpu", (4, 1)),
        ({}, 4, False, "cuda", (4, 3)),
        ({}, 1, True, "cuda", (4, 1)),
    ],
)
def test_how_the_cores_are_divided(settings, count, graph, device, expected):
    with cores.using_threads(4):
        found = cores.divide_cores(TrainerSettings(**settings), count, graph, torch.device(device))
    assert found == expected


@pytest.mark.skipif(not can_shorten_waits(), reason="PyTorch does not use GNU OpenMP here")
@pytest.mark.parametrize("interruptions", [0, 1000])
def test_only_beside_busy_programs_are_there_more_threads_than_cpus(monkeypatch, interruptions):
    """That is when GNU OpenMP stops spinning. scripts/bench/threads.py measures the effect."""
    counter, watched, seen = itertools.count(0, interruptions), threading.Semaphore(0), set()
    monkeypatch.setattr(cores, "_WATCH", 0.01)
    monkeypatch.setattr(cores, "_HOLD", 0.5)
    monkeypatch.setattr(cores, "_interruptions", lambda: watched.release() or next(counter))
    before = {thread.id for thread in psutil.Process().threads()}
    with cores.sharing_the_machine():
        for _ in range(3):  # the third look is after the first decision has run its course
            while not watched.acquire(blocking=False):
                seen |= {thread.id for thread in psutil.Process().threads()}
                time.sleep(0.005)
    assert (len(seen - before) > os.cpu_count() + 1) == bool(interruptions)
