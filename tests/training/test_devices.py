"""What a step would ask of a GPU. The meta device stands in: it has shapes, but no values."""

from collections import Counter
from importlib import import_module

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gmtctr.batches import transfer
from gmtctr.batches.pool import LoaderPool
from gmtctr.config.compose import compose_job
from gmtctr.experiments.job import open_loader
from gmtctr.models.graph import gmt_page
from gmtctr.models.heads import attach_head
from gmtctr.nn.attention import plain_attention
from gmtctr.runs.calibration import Calibration
from gmtctr.runs.fitted import FittedNetwork, build_model, load_fitted
from gmtctr.training.distributed.process_group import ProcessGroup
from gmtctr.training.feeding.feed import BatchFeed
from gmtctr.training.step import Stepper
from tests.batches.snapshot import arrays
from tests.training.test_step import sparse_and_reference

META = torch.device("meta")
PAGES = {"data": "simulated_pages", "data.simulate.rows": 1000}


class Traffic(TorchDispatchMode):
    """Counts copies to the device and waits for it. An operation whose shape needs values fails."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        name, options = function.overloadpacket.__name__, options or {}
        if name == "_local_scalar_dense" and arguments[0].is_meta:
            self.counts["syncs"] += 1
            return 1.0
        if name == "_to_copy" and arguments[0].is_cpu and options.get("device") == META:
            self.counts["copies"] += 1
        if name == "copy_" and arguments[0].device != arguments[1].device:
            self.counts["copies"] += 1
        return function(*arguments, **options)


@pytest.mark.parametrize(
    ("model", "sparse"), [("gmt", False), ("gmt", True), ("gmt_page", False), ("deepfm", False)]
)
def test_a_step_makes_one_copy_and_waits_once(model, sparse, monkeypatch):
    monkeypatch.setattr(
        import_module("torch.optim.adam"), "_device_dtype_check_for_fused", lambda *_: None
    )
    job = compose_job(
        PAGES | {"model": model, "trainer.sparse_updates": sparse, "trainer.recency": 1}
    )
    loader = open_loader(job)[0]
    network = build_model(job.model, loader.inputs)
    attach_head(network, job.head, job.data, loader.inputs)
    stepper = Stepper(network.to(META), job.trainer)
    batches = BatchFeed(LoaderPool(loader), job.trainer, 0, META, ProcessGroup()).batches(range(1))
    with Traffic() as traffic:
        step = next(batches)
        stepper.step(step.batch, step.weight)
    assert step.weight.is_meta
    assert traffic.counts == {"copies": 1, "syncs": 1}


def test_the_count_notices_a_wait():
    numbers = torch.arange(3)
    with Traffic() as traffic:
        there = numbers.to(META)
        float(there.sum())
        with pytest.raises((RuntimeError, NotImplementedError)):
            there.nonzero()
    assert traffic.counts == {"copies": 1, "syncs": 1}


def test_a_packed_batch_is_unpacked_as_it_was():
    batch, tensors = open_loader(compose_job(PAGES))[0].sample(), []
    transfer._mapped(batch, tensors.append)
    arrived = iter(transfer._in_one_copy(tensors, torch.device("cpu")))
    copy = transfer._mapped(batch, lambda _: next(arrived))
    assert copy.label.data_ptr() != batch.label.data_ptr()
    torch.testing.assert_close(arrays(copy), arrays(batch), atol=0, rtol=0)


def test_sparse_updates_that_do_not_count_their_rows_give_the_same_table(monkeypatch):
    counted, _ = sparse_and_reference(30, embedding_l2=0.003)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.delattr(torch, "unique")
    torch.testing.assert_close(sparse_and_reference(30, embedding_l2=0.003)[0], counted)


def test_pages_as_one_masked_row_attend_as_they_do_apart():
    qkv, pages = torch.randn(9, 3, 2, 4), torch.tensor([0, 1, 5, 9])
    together = plain_attention(qkv, *gmt_page._as_one_row(pages, 9), scale=0.5)
    torch.testing.assert_close(together, plain_attention(qkv, pages, scale=0.5))


def test_a_stored_network_is_loaded_onto_the_device_that_is_named(tmp_path):
    job = compose_job({"model": "fm", "data.simulate.rows": 1000, "head.base_rate": False})
    loader = open_loader(job)[0]
    network = build_model(job.model, loader.inputs)
    FittedNetwork(network, Calibration()).save(tmp_path)
    assert all(p.is_meta for p in load_fitted(tmp_path, job, loader, "meta").network.parameters())
