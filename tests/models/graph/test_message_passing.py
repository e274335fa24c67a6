"""GraphSAGE, GAT, R-GCN and HGT against float64 loops, and what they share with GMT."""

from itertools import product
from math import erf

import numpy as np
import pytest

from gmtctr.batches.batch import Inputs
from gmtctr.config.compose import compose_job
from gmtctr.errors import InputError
from gmtctr.graph.store.edges import CLICK, NON_CLICK, OTHER, SELF
from gmtctr.models.registry import architecture
from gmtctr.runs.fitted import build_model
from tests.models import loops
from tests.models.cases import assert_every_parameter_matters, randomise
from tests.models.graph.test_gmt import CODES, CONTEXT, FEATURES, NODE_FIELDS, pack, random_row
from tests.models.loops import cat, layer_norm, linear, sigmoid, softmax

MODELS = ["graphsage", "gat", "rgcn", "hgt"]
JOINED = [(0, CLICK, 1), (0, NON_CLICK, 1), (1, OTHER, 2), (0, OTHER + 1, 0)]
RELATIONS = tuple(sorted({*JOINED, *(relation[::-1] for relation in JOINED)}))
SMALL = {"width": 4, "layers": 2, "hidden": [6], "embedding": {"dim": 2}, "activation": "prelu"}


def network(name, **overrides):
    heads = {"heads": 2} if name in ("gat", "hgt") else {}
    values = SMALL | heads | {"architecture": name, "node_features": ["sides"]} | overrides
    settings = architecture(name).settings.parse(values, "model")
    return build_model(settings, Inputs(CONTEXT, NODE_FIELDS, FEATURES, relations=RELATIONS))


def linked_row(random, n):
    row, links = random_row(random, n), np.eye(n, dtype=int) * SELF
    for i, j in product(range(n), repeat=2):
        possible = [link for a, link, b in JOINED if (a, b) == (row["kind"][i], row["kind"][j])]
        if i != j and possible and random.random() < 0.6:
            links[i, j] = links[j, i] = random.choice(possible)
    return row | {"links": links}


# Each gives node i's new value. `heard` lists (neighbour, relation's number).
def graphsage(w, s, h, kind, i, heard):
    mean = sum((h[j] / len(heard) for j, _ in heard), 0 * h[i])
    return linear(w / "lin_l", mean) + linear(w / "lin_r", h[i])


def gat(w, s, h, kind, i, heard):
    z = np.array([linear(w / "lin", h[j]).reshape(s.heads, -1) for j in [i, *dict(heard)]])
    scores = (z * w["att_src"]).sum(-1) + (z[0] * w["att_dst"]).sum(-1)
    mixed = [softmax(loops.leaky_relu(scores[:, a], 0.2)) @ z[:, a] for a in range(s.heads)]
    return cat(mixed) + w["bias"]


def rgcn(w, s, h, kind, i, heard):
    counts = np.bincount([r for _, r in heard], minlength=1)
    return h[i] @ w["root"] + w["bias"] + sum(h[j] @ w["weight"][r] / counts[r] for j, r in heard)


def hgt(w, s, h, kind, i, heard):
    w, size, mixed = w / "layer", s.width // s.heads, []

    def kqv(j):
        return linear(w / "kqv_lin.lins" / kind[j], h[j]).reshape(3, s.heads, size)

    for a in range(s.heads):
        scores, messages = [], []
        for j, r in heard:
            own, prior = a * len(RELATIONS) + r, w["p_rel.{}__{}__{}".format(*RELATIONS[r])][0, a]
            scores.append(kqv(j)[0, a] @ w["k_rel.weight"][own] @ kqv(i)[1, a] * prior / size**0.5)
            messages.append(kqv(j)[2, a] @ w["v_rel.weight"][own])
        mixed.append(softmax(scores) @ messages if heard else np.zeros(size))
    gelu = np.array([x * (1 + erf(x / 2**0.5)) / 2 for x in cat(mixed)])
    gate = sigmoid(w[f"skip.{kind[i]}"])
    return gate * linear(w / "out_lin.lins" / kind[i], gelu) + (1 - gate) * h[i]


def by_loops(model, row):
    w, s, kind = loops.Weights(model.state_dict()), model.settings, row["kind"]
    x, h = [], []
    for t, codes, features in zip(kind, row["codes"], row["features"], strict=True):
        table = w[f"nodes.embeddings.{t}.table"]
        x.append(cat([table[k * CODES + codes[k]] for k in range(len(NODE_FIELDS[t]))]))
        h.append(
            linear(w / "nodes.field_maps" / t, x[-1]) + features @ w[f"nodes.feature_maps.{t}"]
        )
    for layer in (w / "layers" / depth for depth in range(s.layers)):
        read = [layer_norm(layer / "norm", node) if s.pre_norm else node for node in h]
        for i, links in enumerate(row["links"]):
            others = np.flatnonzero(links > SELF)
            heard = [(j, RELATIONS.index((kind[j], links[j], kind[i]))) for j in others]
            z = globals()[s.architecture](layer / "convolution", s, read, kind, i, heard)
            y = h[i] + loops.leaky_relu(z, layer["activation.weight"])
            h[i] = y if s.pre_norm else layer_norm(layer / "norm", y)
    sides = [np.array(h)[row["side"] == side].mean(0) for side in (0, 1)]
    g = h[:2] + sides * (s.readout == "sides")
    return loops.mlp(w / "classifier", cat([*g, x[0], x[1], w["context.table"][row["context"]]]))


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    return [linked_row(random, n) for n in (12, 2, 14, 3)]


@pytest.mark.parametrize("name", MODELS)
def test_logits_follow_the_equations(rows, name):
    model = randomise(network(name, readout="sides", pre_norm=True))
    expected = [by_loops(model, row) for row in rows]
    assert_every_parameter_matters(model, pack(rows, padding=2), expected, 1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_so_do_the_roots_alone_after_post_norm_layers_and_rows_with_no_edge(rows, name):
    model, alone = randomise(network(name, readout="roots")), rows[1] | {"links": np.eye(2)}
    for batch in (rows, [alone]):
        expected = [by_loops(model, row) for row in batch]
        np.testing.assert_allclose(model(pack(batch)).logits.detach(), expected, atol=1e-9)


@pytest.mark.parametrize("name", [*MODELS, "transformer"])
def test_a_graph_baseline_reads_what_gmt_reads_and_trains_as_it_does(name):
    ours, theirs = compose_job({"model": name}), compose_job({"model": "gmt"})
    no_masks = {"masks": (), "root_masks": False}
    assert vars(ours.reads()) | no_masks == vars(theirs.reads()) | no_masks
    assert (ours.graph, ours.trainer) == (theirs.graph, theirs.trainer)


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("gat", {"heads": 3}),
        ("hgt", {"heads": 3}),
        ("graphsage", {"heads": 2}),
        ("rgcn", {"link_bias": True}),
        ("gat", {"masks": ["cross"]}),
    ],
)
def test_settings_that_cannot_work_are_refused_by_name(name, setting):
    with pytest.raises(InputError, match=rf"^model\.{next(iter(setting))}"):
        network(name, **setting)
