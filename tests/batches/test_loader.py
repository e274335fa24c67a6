from dataclasses import replace

import numpy as np
import pytest
import torch

from gmtctr.batches import kept
from gmtctr.batches.batch import Reads
from gmtctr.batches.gather import IdDropout
from gmtctr.batches.loader import Loader
from gmtctr.batches.transfer import tensors_of
from gmtctr.data.dataset import TRAIN
from gmtctr.data.fields import UNKNOWN
from gmtctr.graph.sampling.sampler import Sampler, roots_of
from tests.batches.snapshot import EVERYTHING, arrays, differences, loader_of, node_by_node
from tests.graph.worlds import RELATIONS, ROLLING, SAMPLERS, random_world


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return random_world(0).build(tmp_path_factory.mktemp("world"), relations=RELATIONS)


def test_each_node_carries_its_own_fields(built):
    log, graph = built.dataset.log, built.graph
    rows = np.arange(0, len(log), 5)
    hoods = loader_of(built).scoring(log, rows).neighbourhoods
    roots = roots_of(graph, ROLLING, log.user[rows], log.item[rows], log.time[rows])
    found = Sampler(graph, built.recipe)(roots)
    real = found.node >= 0
    assert hoods.offsets.diff().tolist() == found.size.tolist()
    assert hoods.row.tolist() == np.nonzero(real)[0].tolist()
    assert hoods.side.tolist() == found.side[real].tolist()
    for (kind, raw), given in zip(built.names(found.node[real]), node_by_node(hoods), strict=True):
        stored = built.dataset.entities[kind].values.take(built.numbers(kind, [raw]))
        lists = [ragged.codes.tolist() for ragged in stored.lists]
        assert given[:3] == (stored.categories[0].tolist(), lists, stored.numbers[0].tolist())
    for typed, kind in zip(hoods.types, ("user", "item"), strict=False):
        stored = built.dataset.entities[kind].values.categories[getattr(log, kind)[rows]]
        assert np.array_equal(typed.values.categories[typed.roots], stored)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_row_does_not_depend_on_its_batch(built, sampler):
    loader, log = loader_of(built.with_recipe(sampler=sampler)), built.dataset.log
    rows = np.random.default_rng(0).permutation(len(log))[:24]
    whole, alone = loader.scoring(log, rows), [loader.scoring(log, row) for row in rows[:, None]]
    assert torch.equal(whole.counters, torch.cat([one.counters for one in alone]))
    hoods = [one.neighbourhoods for one in alone]
    assert torch.equal(whole.neighbourhoods.masks, torch.cat([h.masks for h in hoods]))
    assert torch.equal(whole.neighbourhoods.links, torch.cat([h.links for h in hoods]))
    assert node_by_node(whole.neighbourhoods) == [n for h in hoods for n in node_by_node(h)]


@pytest.mark.parametrize("similarity", [{"form": "knn", "k": 2}, {"co_clicks": 1, "vectors": 1}])
def test_root_masks_are_the_first_two_lines_of_whole_ones(built, similarity):
    whole, log = loader_of(built.with_recipe(similarity=similarity)), built.dataset.log
    short = Loader(built.dataset, whole.view, replace(whole.reads, root_masks=True), 0)
    masks = [each.scoring(log, np.arange(len(log))).neighbourhoods.masks for each in (whole, short)]
    assert torch.equal(masks[0][:, :, :2], masks[1])


def test_kept_batches_are_of_the_same_rows_draw_and_visibility_and_within_the_budget(
    built, monkeypatch
):
    plain, loader, log = loader_of(built), loader_of(built), built.dataset.log
    rows, others = np.arange(len(log))[-40:].reshape(2, -1)
    size = sum(tensor.nbytes for tensor in tensors_of(plain.scoring(log, rows)))
    monkeypatch.setattr(kept, "MOST_BYTES", 1.2 * size)
    loader.kept = kept.KeptBatches()
    first = loader.scoring(log, rows)
    assert loader.another().scoring(log, rows) is first
    assert loader.scoring(log, others) is not loader.scoring(log, others)
    for ask in (
        lambda each: each.scoring(log, rows, draw=1),
        lambda each: each.seeing(until=int(log.time[10])).scoring(log, rows),
        lambda each: each.scoring(log.take(np.arange(len(log))[::-1]), rows),
    ):
        assert differences(arrays(ask(plain)), arrays(first))
        assert not differences(arrays(ask(plain)), arrays(ask(loader)))


def test_every_number_is_finite_and_as_wide_as_announced(built):
    loader, log = loader_of(built), built.dataset.log
    batch = loader.scoring(log, np.arange(len(log)))
    assert all(np.isfinite(values).all() for values in arrays(batch).values())
    assert batch.label is None
    assert batch.outcomes is None
    assert batch.counters.shape == (len(log), loader.inputs.counters)
    assert {t.features.shape[1] for t in batch.neighbourhoods.types} == {
        loader.inputs.node_features
    }


def test_only_what_is_read_is_built(built):
    log, rows = built.dataset.log, np.arange(9)
    plain = Loader(built.dataset, None, Reads(), seed=0).scoring(log, rows)
    loader = loader_of(built, Reads(history=True))
    counted = loader.scoring(log, rows)
    assert plain.neighbourhoods is counted.neighbourhoods is None
    assert differences(arrays(plain), arrays(counted)) == {"batch.fields.numbers"}
    numeric = [field for field in loader.inputs.fields if field.kind == "numeric"]
    assert counted.fields.numbers.shape == (len(rows), len(numeric))


def test_training_redraws_the_first_rows_and_varies_by_epoch(built):
    loader = loader_of(built, replace(EVERYTHING, draws=3, redraw_share=0.25))
    rows = built.dataset.log.rows_of(TRAIN)[-8:]
    batch = loader.training(rows, 0, None)
    assert batch.source.tolist() == [*range(8), 0, 1, 0, 1]
    assert batch.label.tolist() == built.dataset.log.label[rows[batch.source]].tolist()
    assert not differences(arrays(batch), arrays(loader.training(rows, 0, None)))
    epochs = [batch.neighbourhoods.links, loader.training(rows, 1, None).neighbourhoods.links]
    assert len({links[k].numpy().tobytes() for links in epochs for k in (0, 8, 10)}) == 6


def test_forgetting_hides_ids_and_nothing_else(built):
    loader, rows = loader_of(built), built.dataset.log.rows_of(TRAIN)
    plain = loader.training(rows, 0, None)
    batch = loader.training(rows, 0, IdDropout(np.random.default_rng(0), ids=1, values=0))
    types = batch.neighbourhoods.types, plain.neighbourhoods.types, loader.inputs.node_fields
    for typed, whole, fields in zip(*types, strict=True):
        is_id = torch.tensor([field.is_id for field in fields if field.kind == "categorical"])
        expected = whole.values.categories.masked_fill(is_id, UNKNOWN)
        assert torch.equal(typed.values.categories, expected)
    assert all(p.endswith("values.categories") for p in differences(arrays(plain), arrays(batch)))
