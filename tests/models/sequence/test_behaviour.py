"""DIN, DIEN, DSIN and BST against float64 loops, and DIN and the AUGRU against deepctr-torch."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch

from gmtctr.batches.batch import Batch, Inputs, Sequences
from gmtctr.data.fields import PADDING
from gmtctr.errors import InputError
from gmtctr.models.sequence.dien import AUGRU
from gmtctr.runs.fitted import build_model
from tests.models import loops
from tests.models.cases import (
    IDS,
    MIXED,
    assert_every_parameter_matters,
    import_deepctr,
    random_batch,
    randomise,
    settings_of,
)
from tests.models.loops import cat, layer_norm, linear, mlp, sigmoid, softmax

MINUTE, LENGTH, DIM = 60_000_000, 7, 2
OTHERS, ITEMS = (MIXED[0], MIXED[2], MIXED[5]), (MIXED[1], MIXED[3])
# The ages of each row's clicks, in minutes. A gap of exactly 30 starts a session.
AGES = [[9000, 5000, 4990, 100, 70, 41, 0.01], [], [3], [1e7, 20, 20], [64, 35, 6, 5]]
SMALL = {"length": LENGTH, "hidden": [6], "embedding": {"dim": DIM}}
CASES = [
    ("din", {"attention_hidden": [5, 3]}),
    ("dien", {}),
    ("dsin", {"sessions": 3}),
    ("dsin", {"sessions": 9, "session_gap_minutes": 10, "heads": 1}),
    ("bst", {}),
]


def network(name, others=OTHERS, items=ITEMS, **overrides):
    settings = settings_of(name, **SMALL | overrides)
    return settings, build_model(settings, Inputs(others, item_fields=items))


def sequence_batch(ages=AGES, others=OTHERS, items=ITEMS, dtype=torch.float64):
    steps, times = np.full((len(ages), LENGTH), PADDING), np.zeros((len(ages), LENGTH), np.int64)
    random = np.random.default_rng(0)
    for row, own in enumerate(ages):
        steps[row, LENGTH - len(own) :] = random.integers(12, size=len(own))
        times[row, LENGTH - len(own) :] = np.array(own) * MINUTE
    values = random_batch(items, 12, dtype).fields
    found = Sequences(values, torch.tensor(steps), torch.tensor(times))
    return Batch(random_batch(others, len(ages), dtype).fields, sequences=found)


def dice(w, x):
    p = sigmoid((x - w["norm.running_mean"]) / np.sqrt(w["norm.running_var"] + 1e-8))
    return p * x + w["alpha"] * (1 - p) * x


def augru(w, inputs, scales):
    states = [np.zeros(len(w["state.weight"].T))]
    for x, a in zip(inputs, scales, strict=True):
        s = states[-1]
        new, old = np.split(linear(w / "input", x), 3), np.split(linear(w / "state", s), 3)
        r, u = sigmoid(new[0] + old[0]), sigmoid(new[1] + old[1])
        states.append((1 - a * u) * s + a * u * np.tanh(new[2] + r * old[2]))
    return states


def lstm(w, inputs, suffix):
    h = c = np.zeros(len(w["weight_hh_l0"].T))
    for x in inputs:
        gates = w[f"weight_ih_l0{suffix}"] @ x + w[f"weight_hh_l0{suffix}"] @ h
        i, f, g, o = np.split(gates + w[f"bias_ih_l0{suffix}"] + w[f"bias_hh_l0{suffix}"], 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        yield (h := sigmoid(o) * np.tanh(c))


def transformer(w, tokens, heads, slope):
    q, k, v = np.array([linear(w / "qkv", x).reshape(3, heads, -1) for x in tokens]).swapaxes(0, 1)
    for i, x in enumerate(tokens):
        z = [softmax(k[:, a] @ q[i, a] / np.sqrt(q.shape[-1])) @ v[:, a] for a in range(heads)]
        y = layer_norm(w / "first_norm", x + linear(w / "output", cat(z)))
        inner = loops.leaky_relu(linear(w / "feed_forward.0", y), slope)
        yield layer_norm(w / "second_norm", y + linear(w / "feed_forward.2", inner))


def attend(w, states, q):
    return softmax([h @ linear(w / "project", q) for h in states]) if states else []


def din(w, s, q, clicks, ages):
    interest = 0 * q
    for k in clicks:
        x = cat([q, k, q - k, q * k])
        for at in range(0, 2 * len(s.attention_hidden), 2):
            x = dice(w / "attention" / (at + 1), linear(w / "attention" / at, x))
        interest = interest + linear(w / "attention" / (2 * len(s.attention_hidden)), x) * k
    return [q, interest]


def dien(w, s, q, clicks, ages):
    h = augru(w / "extractor", clicks, [1] * len(clicks))[1:]
    return [q, augru(w / "evolver", h, attend(w / "attention", h, q))[-1]]


def dsin(w, s, q, clicks, ages):
    sessions = []
    for t, k in enumerate(clicks):
        if t == 0 or ages[t - 1] - ages[t] >= s.session_gap_minutes:
            sessions.append([])
        sessions[-1].append(k)
    interests = []
    for n, session in enumerate(sessions[::-1][: s.sessions]):
        bias = w["session_bias"][n] + w["coordinate_bias"]
        tokens = [k + bias + w["step_bias"][t] for t, k in enumerate(session)]
        interests.append(sum(transformer(w / "transformer", tokens, s.heads, 0)) / len(session))
    backward = list(lstm(w / "lstm", interests[::-1], "_reverse"))[::-1]
    hidden = [a + b for a, b in zip(lstm(w / "lstm", interests, ""), backward, strict=True)]
    return [q] + [
        sum(map(np.multiply, attend(w / "attentions" / n, states, q), states), 0 * q)
        for n, states in enumerate([interests, hidden])
    ]


def bst(w, s, q, clicks, ages):
    buckets = [min(1 + max(int(np.ceil(np.log2(60 * age))), 0), 27) for age in ages]
    tokens = [cat([k, w["ages"][b]]) for k, b in zip([*clicks, q], [*buckets, 0], strict=True)]
    padding = [0 * tokens[0]] * (s.length - len(clicks))
    return [*padding, *transformer(w / "transformer", tokens, s.heads, 0.01)]


def embedded(w, settings, batch, row):
    """o, q and the clicks k of one row."""
    found = batch.sequences

    def item(at):
        return cat(loops.Row(ITEMS, found.items, at, settings.embedding).embed(w / "input.items"))

    others = loops.Row(OTHERS, batch.fields, row, settings.embedding).embed(w / "input.others")
    return others, item(row), [item(at) for at in found.steps[row].tolist() if at != PADDING]


@pytest.mark.parametrize(("name", "overrides"), CASES, ids=str)
def test_logits_follow_the_equations(name, overrides):
    (settings, model), batch = network(name, **overrides), sequence_batch()
    w, expected = loops.Weights(randomise(model).state_dict()), []
    for row, ages in enumerate(AGES):
        others, q, clicks = embedded(w, settings, batch, row)
        expected.append(mlp(w / "mlp", cat(others + globals()[name](w, settings, q, clicks, ages))))
    assert_every_parameter_matters(model, batch, expected, 1e-10)


def test_diens_auxiliary_loss_tells_the_next_click_from_a_distant_one():
    settings, model = network("dien", auxiliary_loss=0.3)
    w, batch = loops.Weights(randomise(model).state_dict()), sequence_batch()
    steps = []
    for row in range(len(AGES)):
        clicks = embedded(w, settings, batch, row)[2]
        states = augru(w / "extractor", clicks, [1] * len(clicks))[1:]
        steps += [(row, h, k) for h, k in zip(states, clicks, strict=True)]
    terms, following = [], [k for _, _, k in steps[1:]]
    for t, ((row, h, _), (next_row, _, k)) in enumerate(pairwise(steps)):
        negative = following[t - len(following) // 2]
        if row == next_row and (k != negative).any():
            terms.append(-np.log(sigmoid(h @ k)) - np.log(1 - sigmoid(h @ negative)))
    assert model(batch).loss is None
    loss = model(replace(batch, label=torch.zeros(len(AGES)))).loss
    assert loss.item() == pytest.approx(0.3 * np.mean(terms), abs=1e-10)


def test_padding_stays_out_of_dices_statistics():
    batch, model = sequence_batch(), randomise(network("din")[1]).train()
    model.mlp.eval()
    found = batch.sequences
    wider = [torch.nn.functional.pad(x, (30, 0), value=PADDING) for x in (found.steps, found.ages)]
    padded = replace(batch, sequences=Sequences(found.items, *wider))
    torch.testing.assert_close(model(padded).logits, model(batch).logits)


@pytest.mark.parametrize("ages", [[[], []], [[5]]], ids=["no clicks", "one click"])
@pytest.mark.parametrize("name", ["din", "dien", "dsin", "bst"])
def test_a_nearly_empty_batch_trains(name, ages):
    model, batch = network(name)[1], sequence_batch(ages, dtype=torch.float32)
    output = model(replace(batch, label=torch.zeros(len(ages))))
    (output.logits.sum() + (0 if output.loss is None else output.loss)).backward()
    gradients = [p.grad for p in model.parameters() if p.grad is not None]
    assert all(x.isfinite().all() for x in [output.logits, *gradients, *model.buffers()])


@pytest.mark.parametrize("name", ["dsin", "bst"])
def test_heads_that_do_not_divide_the_width_are_refused_by_name(name):
    with pytest.raises(InputError, match=r"^model\.heads=5 must divide"):
        network(name, heads=5)


@torch.no_grad()
def test_din_agrees_with_deepctr():
    deepctr, (user, item) = import_deepctr(), IDS
    model = randomise(network("din", (user,), (item,), attention_hidden=[5])[1])
    batch = sequence_batch(others=(user,), items=(item,))
    sparse = deepctr.inputs.SparseFeat
    clicks = sparse("hist_item", item.size, DIM, embedding_name="item")
    columns = [sparse(field.name, field.size, DIM) for field in IDS]
    columns.append(deepctr.inputs.VarLenSparseFeat(clicks, LENGTH, length_name="count"))
    theirs = deepctr.models.DIN(
        columns, ["item"], dnn_hidden_units=(6,), att_hidden_size=(5,), task="regression"
    )
    state, unit = theirs.double().eval().state_dict(), "attention.local_att"
    names = {
        "input.others.table": "embedding_dict.user.weight",
        "input.items.table": "embedding_dict.item.weight",
        "attention.0.": f"{unit}.dnn.linears.0.",
        "attention.1.norm.": f"{unit}.dnn.activation_layers.0.bn.",
        "attention.1.alpha": f"{unit}.dnn.activation_layers.0.alpha",
        "attention.2.": f"{unit}.dense.",
        "mlp.body.0.": "dnn.linears.0.",
        "mlp.output.weight": "dnn_linear.weight",
        "mlp.output.bias": "out.bias",
    }
    for key, tensor in model.state_dict().items():
        (target,) = (state[key.replace(a, b)] for a, b in names.items() if key.startswith(a))
        target.copy_(tensor.reshape(target.shape))

    steps, codes = batch.sequences.steps.flip(1), batch.sequences.items.categories[:, 0]
    counts = (steps != PADDING).sum(1, keepdim=True)  # it pads on the right
    x = torch.cat([batch.fields.categories, codes[: len(steps), None], codes[steps], counts], dim=1)
    assert_every_parameter_matters(model, batch, theirs(x.double()).squeeze(1), 1e-5)


@torch.no_grad()
def test_the_augru_agrees_with_deepctr():
    ours = randomise(AUGRU(3))
    theirs = import_deepctr().layers.sequence.AUGRUCell(3, 3).double()
    theirs.weight_ih, theirs.weight_hh = ours.input.weight, ours.state.weight
    theirs.bias_ih, theirs.bias_hh = ours.input.bias, None
    random = torch.Generator().manual_seed(0)
    x, scales = torch.randn(4, 6, 3, generator=random).double(), torch.rand(4, 6, generator=random)
    state = torch.zeros(4, 3).double()
    for t, found in enumerate(ours(x, scales.double()).unbind(1)):
        state = theirs(x[:, t], state, scales[:, t].double())
        torch.testing.assert_close(found, state)
