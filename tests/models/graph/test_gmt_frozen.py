from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from gmtctr.config.compose import compose_job
from gmtctr.models.graph.gmt_frozen import FrozenGMT, frozen
from gmtctr.nn.kernels import threads
from gmtctr.runs.fitted import build_model
from gmtctr.training.cores import using_threads
from tests.batches.snapshot import loader_of
from tests.graph.worlds import RELATIONS, random_world, with_content


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    world = with_content(random_world(0), ["embedding"])
    return world.build(tmp_path_factory.mktemp("world"), relations=RELATIONS)


def network_and_batch(built, **settings):
    model = compose_job({"model": settings.pop("model", "gmt"), "data": "simulated"}).model
    model = type(model).parse(model.model_dump() | settings)
    loader = loader_of(built, model.reads())
    torch.manual_seed(0)
    network = build_model(model, loader.inputs)
    for weights in network.parameters():
        nn.init.normal_(weights, std=0.2)
    return network.eval(), loader.scoring(built.dataset.log, np.arange(150, 200))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model": "gmt_page"},
        {"layers": 1, "link_bias": False, "counters": False},
        {"layers": 3, "width": 48, "heads": 8, "embedding": {"dim": 3, "numeric": "buckets"}},
    ],
)
@torch.no_grad()
def test_the_frozen_form_gives_the_networks_output_on_any_threads(built, settings, monkeypatch):
    monkeypatch.setattr(threads, "_SHARE_COST", 1)
    network, batch = network_and_batch(built, **settings)
    quick, expected = frozen(network), network(batch)
    assert isinstance(quick, FrozenGMT)
    assert expected.logits.std() > 0.01
    for count in (1, 2):
        with using_threads(count):
            found = quick(batch)
        torch.testing.assert_close(found.logits, expected.logits, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(found.representation, expected.representation, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [
        {"pre_norm": False},
        {"readout": "mean"},
        {"width": 24},
        {"heads": 16},
        {"node_features": ()},
        {"model": "graphsage"},
    ],
)
def test_other_settings_score_through_the_network_itself(built, settings):
    network, _ = network_and_batch(built, **settings)
    assert frozen(network) is network


@torch.no_grad()
def test_a_batch_that_does_not_fit_is_refused_before_any_kernel_reads_it(built):
    network, batch = network_and_batch(built)
    found = batch.neighbourhoods
    for change in ({"offsets": found.offsets + 1}, {"links": found.links + 16}):
        with pytest.raises(ValueError, match=r"offsets|links"):
            frozen(network)(replace(batch, neighbourhoods=replace(found, **change)))
