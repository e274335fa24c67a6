import threading

import numpy as np
import pytest
import torch

from gmtctr.batches.loader import Loader
from gmtctr.batches.pool import LoaderPool
from gmtctr.config.compose import compose_job
from gmtctr.data.dataset import TRAIN
from gmtctr.experiments.job import open_loader
from gmtctr.training.distributed.process_group import ProcessGroup
from gmtctr.training.feeding import feed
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
        own = feed.BatchFeed(
            LoaderPool(loader), job.trainer, 0, torch.device("cpu"), ProcessGroup(rank, size)
        )
        shares.append([rank_batch.share for rank_batch in own.batches(range(2 * own.epoch_steps))])
    assert sorted(seen[0]) == sorted(seen[1]) == loader.dataset.log.rows_of(TRAIN).tolist()
    assert seen[0] != seen[1]
    np.testing.assert_allclose(np.sum(shares, axis=0), 1)


def test_no_number_of_loaders_changes_a_weight_and_none_is_shared(tmp_path, monkeypatch):
    real, users, weights = Loader._fill, [], []

    def fill(loader, table, rows, draw, dropout, by_page):
        users[-1].add((loader, threading.current_thread(), dropout is not None))
        return real(loader, table, rows, draw, dropout, by_page)

    monkeypatch.setattr(Loader, "_fill", fill)
    for loaders in (0, 3):
        users.append(set())
        settings = "trainer.max_steps=45", f"trainer.loaders={loaders}", "trainer.recency=1"
        run, metrics = train_on(planted(700), tmp_path / str(loaders), *settings)
        weights.append(((run / "weights.safetensors").read_bytes(), metrics["curve"]))
    assert weights[0] == weights[1]
    assert {thread for _, thread, _ in users[0]} == {threading.main_thread()}
    pairs = {(loader, thread) for loader, thread, _ in users[1]}
    assert len(pairs) == len(dict(pairs)) > 2
    ahead = {training for _, thread, training in users[1] if thread != threading.main_thread()}
    assert ahead == {False, True}  # validation too


def test_the_threads_ahead_keep_the_order_pass_errors_on_and_end():
    filled, before = [], threading.active_count()

    def fill(loader, step):
        filled.append(step)
        return 1 / (3 - step)

    pool = LoaderPool(open_loader(compose_job({"model": "fm", "data.simulate.rows": 1000}))[0], 2)
    results = pool.map(fill, range(100))
    assert [next(results) for _ in range(3)] == [1 / 3, 1 / 2, 1]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert len(filled) <= 8
    pool.close()
    assert threading.active_count() == before


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_batches_reach_the_gpu_as_they_were():
    job = compose_job({"data.simulate.rows": 1000})
    pool = LoaderPool(open_loader(job)[0], 2)
    here, there = (
        list(
            feed.BatchFeed(pool, job.trainer, 0, torch.device(name), ProcessGroup()).batches(
                range(5)
            )
        )
        for name in ("cpu", "cuda")
    )
    for ours, theirs in zip(here, there, strict=True):
        assert theirs.batch.neighbourhoods.masks.is_cuda
        assert ours.batch.neighbourhoods.masks.equal(theirs.batch.neighbourhoods.masks.cpu())
