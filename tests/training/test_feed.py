import os
import threading

import numpy as np
import pytest
import torch

from gmtctr.batches.loader import Loader
from gmtctr.config.compose import compose_job
from gmtctr.data.dataset import TRAIN
from gmtctr.experiments.job import open_loader
from gmtctr.training import feed
from gmtctr.training.distributed.process_group import ProcessGroup
from tests.logs import planted, train_on


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_each_epoch_gives_every_row_to_one_rank(monkeypatch, size):
    job = compose_job({"model": "fm", "data.simulate.rows": 1000, "trainer.batch_size": 1})
    loader, seen = open_loader(job)[0], {0: [], 1: []}
    real = loader.training

    def training(rows, epoch, forgetting):
        seen[epoch] += rows.tolist()
        return real(rows, epoch, forgetting)

    monkeypatch.setattr(loader, "training", training)
    shares = []
    for rank in range(size):
        own = feed.Feed(loader, job.trainer, 0, torch.device("cpu"), ProcessGroup(rank, size))
        shares.append([rank_batch.share for rank_batch in own.batches(range(2 * own.epoch_steps))])
    assert sorted(seen[0]) == sorted(seen[1]) == loader.dataset.log.rows_of(TRAIN).tolist()
    assert seen[0] != seen[1]
    np.testing.assert_allclose(np.sum(shares, axis=0), 1)


def test_filling_ahead_changes_no_weight_and_never_shares_the_loader(tmp_path, monkeypatch):
    real, inside, threads, weights = Loader._fill, threading.Lock(), [], []

    def fill(*arguments):
        assert inside.acquire(blocking=False)
        threads[-1].add(threading.current_thread() is threading.main_thread())
        batch = real(*arguments)
        inside.release()
        return batch

    monkeypatch.setattr(Loader, "_fill", fill)
    for cores in (1, 2):
        threads.append(set())
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, n=cores: range(n), raising=False)
        settings = "trainer.max_steps=50", "trainer.threads=1", "trainer.recency=1"
        run, _ = train_on(planted(700), tmp_path / str(cores), *settings)
        weights.append((run / "weights.safetensors").read_bytes())
    assert threads == [{True}, {True, False}]
    assert weights[0] == weights[1]


def test_the_thread_ahead_keeps_the_order_passes_errors_on_and_ends():
    filled, before = [], threading.active_count()

    def fill(step):
        filled.append(step)
        return 1 / (3 - step)

    results = feed.ahead(fill, range(100))
    assert [next(results) for _ in range(3)] == [1 / 3, 1 / 2, 1]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert len(filled) <= 6
    assert threading.active_count() == before


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_batches_reach_the_gpu_as_they_were():
    job = compose_job({"data.simulate.rows": 1000})
    loader = open_loader(job)[0]
    here, there = (
        list(
            feed.Feed(loader, job.trainer, 0, torch.device(name), ProcessGroup()).batches(range(5))
        )
        for name in ("cpu", "cuda")
    )
    for ours, theirs in zip(here, there, strict=True):
        assert theirs.batch.neighbourhoods.masks.is_cuda
        assert ours.batch.neighbourhoods.masks.equal(theirs.batch.neighbourhoods.masks.cpu())
