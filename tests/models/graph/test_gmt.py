from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from gmtctr.batches.batch import Batch, Inputs, Neighbourhoods, TypedNodes
from gmtctr.config.compose import compose_job
from gmtctr.data.fields import Field
from gmtctr.models.graph.gmt import GMT, GMTSettings, consistency_loss
from gmtctr.nn.embedding import FieldValues
from gmtctr.nn.transformer import MaskedLayer

CODES, FEATURES, COUNTERS = 5, 3, 2
NODE_FIELDS = tuple(
    tuple(Field(f"f{k}", "categorical", owner, CODES) for k in range(count))
    for owner, count in (("user", 2), ("item", 3), ("tag", 1))
)
CONTEXT = (Field("c", "categorical", "context", CODES),)
SMALL = {"width": 8, "layers": 2, "hidden": (6,), "embedding": {"dim": 2}}
EXTENDED = {"counters": True, "link_bias": True, "pre_norm": True, "node_features": ("sides",)}


def network(**settings):
    settings = GMTSettings(**SMALL, **settings)
    inputs = Inputs(
        CONTEXT, NODE_FIELDS, FEATURES * bool(settings.node_features), COUNTERS * settings.counters
    )
    torch.manual_seed(0)
    model = GMT(settings, inputs).double().eval()
    for weights in model.parameters():
        nn.init.normal_(weights, std=0.5)
    return model


def random_row(random, n):
    kind = np.r_[0, 1, random.integers(3, size=n - 2)]
    side = np.r_[0, 1, random.integers(2, size=n - 2)]
    links = random.integers(6, size=(n, n)) * (random.random((n, n)) < 0.5)
    similar = random.random((n, n)) * (random.random((n, n)) < 0.6)
    np.fill_diagonal(similar, 1)
    return {
        "kind": kind,
        "side": side,
        "codes": random.integers(CODES, size=(n, 3)),
        "features": random.normal(size=(n, FEATURES)),
        "masks": np.stack(
            [(links > 0) | np.eye(n, dtype=bool), similar, side[:, None] != side, np.ones((n, n))]
        ),
        "links": links,
        "context": random.integers(CODES),
        "counters": random.normal(size=COUNTERS),
    }


def values(codes):
    return FieldValues(torch.tensor(codes), (), torch.zeros(len(codes), 0, dtype=torch.float64))


def pack(rows, padding=0):
    sizes = [len(row["kind"]) for row in rows]
    joined = {
        key: np.concatenate([row[key] for row in rows])
        for key in ("kind", "side", "codes", "features")
    }
    offsets, n = np.r_[0, np.cumsum(sizes)], max(sizes) + padding
    place = np.argsort(np.argsort(joined["kind"], kind="stable"))
    types = []
    for t, fields in enumerate(NODE_FIELDS):
        own = joined["kind"] == t
        roots = (np.cumsum(own) - 1)[offsets[:-1] + t] if t < 2 else np.zeros(0, int)
        codes, features = joined["codes"][own, : len(fields)], torch.tensor(joined["features"][own])
        types.append(
            TypedNodes(values(codes), torch.arange(own.sum()), torch.tensor(roots), features)
        )
    masks, links = np.zeros((len(rows), 4, n, n)), np.zeros((len(rows), n, n), np.uint8)
    for b, (row, size) in enumerate(zip(rows, sizes, strict=True)):
        masks[b, :, :size, :size], links[b, :size, :size] = row["masks"], row["links"]
    owner = np.repeat(np.arange(len(rows)), sizes)
    found = Neighbourhoods(
        *map(torch.tensor, (offsets, owner, joined["side"])),
        tuple(types),
        *map(torch.tensor, (place, masks, links)),
    )
    counters = torch.tensor(np.array([row["counters"] for row in rows]))
    return Batch(
        values([[row["context"]] for row in rows]), counters=counters, neighbourhoods=found
    )


def by_loops(model, row):
    """One row's logit, from the equations."""
    w, settings, n = (
        {k: v.numpy() for k, v in model.state_dict().items()},
        model.settings,
        len(row["kind"]),
    )

    def affine(name, x):
        return w[f"{name}.weight"] @ x + w.get(f"{name}.bias", 0)

    def norm(name, x):
        return (x - x.mean()) / np.sqrt(x.var() + 1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]

    x, h = [], []
    for t, codes, features in zip(row["kind"], row["codes"], row["features"], strict=True):
        table = w[f"nodes.embeddings.{t}.table"]
        x.append(np.concatenate([table[k * CODES + codes[k]] for k in range(len(NODE_FIELDS[t]))]))
        h.append(affine(f"nodes.field_maps.{t}", x[-1]))
        if settings.node_features:
            h[-1] = h[-1] + features @ w[f"nodes.feature_maps.{t}"]
    c = w["context.table"][row["context"]]
    if settings.counters:
        c = np.r_[c, row["counters"]]
        h[:2] = h[:2] + affine("to_roots", c).reshape(2, -1)

    for layer in (f"layers.{depth}" for depth in range(settings.layers)):
        read = [norm(f"{layer}.first_norm", node) if settings.pre_norm else node for node in h]
        q, k, v = np.array(
            [affine(f"{layer}.qkv", node).reshape(3, settings.heads, -1) for node in read]
        ).swapaxes(0, 1)
        for i in range(n):
            z = []
            for head in range(settings.heads):
                mask, e = row["masks"][head * 4 // settings.heads], np.full(n, -np.inf)
                for j in np.flatnonzero(mask[i]):
                    e[j] = mask[i, j] * (q[i, head] @ k[j, head]) / np.sqrt(q.shape[-1])
                    e[j] += (
                        w[f"{layer}.bias"][head, row["links"][i, j]] if settings.link_bias else 0
                    )
                z.append(np.exp(e - e.max()) @ v[:, head] / np.exp(e - e.max()).sum())
            y = h[i] + affine(f"{layer}.output", np.concatenate(z))
            y = y if settings.pre_norm else norm(f"{layer}.first_norm", y)
            a = affine(
                f"{layer}.feed_forward.0",
                norm(f"{layer}.second_norm", y) if settings.pre_norm else y,
            )
            y = y + affine(
                f"{layer}.feed_forward.2",
                np.where(a > 0, a, w[f"{layer}.feed_forward.1.weight"] * a),
            )
            h[i] = y if settings.pre_norm else norm(f"{layer}.second_norm", y)

    h = np.array(h)
    sides = [h[row["side"] == side].mean(0) for side in (0, 1)]
    g = {"mean": [h.mean(0)], "roots": h[:2], "sides": [*h[:2], *sides]}[settings.readout]
    hidden = np.maximum(affine("classifier.body.0", np.concatenate([*g, x[0], x[1], c])), 0)
    return affine("classifier.output", hidden)[0]


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    return [random_row(random, n) for n in (7, 2, 11, 3)]


@pytest.mark.parametrize(
    "settings", [{}, {"heads": 8}, {"readout": "sides"}, {"readout": "roots", **EXTENDED}, EXTENDED]
)
def test_logits_follow_the_equations(rows, settings):
    model = network(**settings)
    expected = [by_loops(model, row) for row in rows]
    np.testing.assert_allclose(model(pack(rows)).logits.detach(), expected, atol=1e-9)
    rows[0]["masks"][1] **= 2  # the weights of the similarity mask matter, not just its zeros
    assert model(pack(rows)).logits[0].item() != pytest.approx(expected[0], abs=1e-7)


def test_the_order_of_nodes_and_padding_change_nothing(rows):
    order = np.r_[0, 1, 2 + np.random.default_rng(0).permutation(9)]
    moved = rows[2] | {key: rows[2][key][order] for key in ("kind", "side", "codes", "features")}
    moved |= {key: rows[2][key][..., order, :][..., order] for key in ("masks", "links")}
    model = network()
    torch.testing.assert_close(
        model(pack([moved], padding=5)).logits[0], model(pack(rows)).logits[2]
    )


def test_masked_pairs_get_no_weight(rows):
    weights = network()(pack(rows), explain=True).attention["layer_2"][2].detach().numpy()
    np.testing.assert_array_equal(weights > 0, rows[2]["masks"] != 0)


def test_with_complete_masks_a_layer_is_pytorchs():
    torch.manual_seed(0)
    ours, theirs = MaskedLayer(8, 4, 16, nn.ReLU()), nn.TransformerEncoderLayer(8, 4, 16, 0.0)
    theirs.self_attn.in_proj_weight, theirs.self_attn.out_proj.weight = (
        ours.qkv.weight,
        ours.output.weight,
    )
    theirs.linear1, theirs.linear2 = ours.feed_forward[0], ours.feed_forward[2]
    h = torch.randn(9, 8)
    torch.testing.assert_close(
        ours(h, torch.tensor([0, 9]), torch.ones(1, 4, 9, 9), None), theirs(h)
    )


@pytest.mark.parametrize(("pre_norm", "link_bias"), [(False, False), (True, True)])
def test_attending_from_the_roots_alone_changes_no_value_or_gradient(rows, pre_norm, link_bias):
    rows[0]["masks"][1, 0] = 0  # a query with no key
    found = pack(rows, padding=2).neighbourhoods
    graph, roots = (found.offsets, found.masks, found.links), found.offsets[:-1, None]
    layer = network(heads=8, pre_norm=pre_norm, link_bias=link_bias).layers[0]
    h = torch.randn(len(found.row), 8, dtype=torch.float64, requires_grad=True)
    whole = layer(h, *graph)[(roots + torch.arange(2)).flatten()]
    results = [
        (out, *torch.autograd.grad(out.sin().sum(), [h, *layer.parameters()]))
        for out in (layer.at_roots(h, *graph), whole)
    ]
    torch.testing.assert_close(*results)


def test_the_consistency_loss_is_an_unsquared_distance_from_each_rows_mean():
    g = torch.tensor([[0.0, 0.0], [5.0, 5.0], [6.0, 8.0], [5.0, 7.0], [9.0, 9.0]])
    # Row 0's draws are 5 from their mean, row 1's are 1 from theirs, and row 2 has one draw.
    assert consistency_loss(g, torch.tensor([0, 1, 0, 1, 2])).item() == pytest.approx(3 / 2)
    assert consistency_loss(g, torch.arange(5)).item() == 0


def test_isolated_roots_whose_draws_coincide_give_finite_gradients(rows):
    model = network()
    output = model(replace(pack([rows[1], rows[1]]), source=torch.tensor([0, 0])))
    (output.logits.sum() + output.loss).backward()
    assert output.loss.item() == pytest.approx(0)
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


def test_gmt_paper_has_no_extension_and_gmt_keeps_its_masks_and_sampler():
    paper, best = compose_job({"model": "gmt_paper"}), compose_job({"model": "gmt"})
    assert paper.model == GMTSettings(name="gmt_paper", architecture="gmt", hidden=(100,))
    assert (paper.reads().draws, paper.reads().history, paper.graph.recency) == (2, False, 0)
    assert (best.model.masks, best.graph.sampler) == (paper.model.masks, "greedy")


def test_gmt_draws_a_row_again_only_for_the_consistency_loss():
    assert compose_job({"model": "gmt"}).reads().draws == 1
    assert compose_job({"model": "gmt", "model.consistency": 0.1}).reads().draws == 2
