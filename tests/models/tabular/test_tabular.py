"""The tabular models as they are configured and initialised, and the settings that they refuse."""

import pytest
import torch

from gmtctr.errors import InputError
from tests.models.cases import (
    IDS,
    MIXED,
    MULTIPLY_PAIRS,
    TABULAR,
    build,
    categorical,
    random_batch,
    randomise,
    settings_of,
)

# Two fields make one pair: a softmax over it, or a weight normalised over it, is a constant.
CONSTANT_ON_ONE_PAIR = {"afm": ("pool.",), "apnn": ("over_pairs.",), "hoafm": ("mixings.",)}


def without_gradient(model, fields, rows=16):
    logits = model(random_batch(fields, rows, torch.float32)).logits
    assert logits.shape == (rows,)
    assert logits.isfinite().all()
    logits.sigmoid().sum().backward()
    gradients = {key: parameter.grad for key, parameter in model.named_parameters()}
    assert all(g is not None and g.isfinite().all() for g in gradients.values())
    return [key for key, gradient in gradients.items() if not gradient.any()]


@pytest.mark.parametrize("fields", [IDS, categorical(40)], ids=len)
@pytest.mark.parametrize("name", TABULAR)
def test_defaults_give_every_parameter_a_gradient(name, fields):
    exempt = CONSTANT_ON_ONE_PAIR.get(name, ()) if fields == IDS else ()
    idle = without_gradient(build(name, fields), fields)
    assert [key for key in idle if not key.startswith(exempt)] == []


@pytest.mark.parametrize("numeric", ["linear", "buckets", "autodis"])
@pytest.mark.parametrize("name", TABULAR)
def test_every_model_takes_every_numeric_encoder(name, numeric):
    model = build(name, MIXED, embedding={"numeric": numeric, "buckets": 3, "init_std": 0.1})
    assert without_gradient(model, MIXED) == []
    rows = sum(field.size for field in MIXED[:5]) + (2 if numeric == "linear" else 6)
    assert {len(t) for key, t in model.named_parameters() if key.endswith("table")} == {rows}


@pytest.mark.parametrize("name", TABULAR)
def test_a_training_batch_of_one_row_works_even_with_batch_norm(name):
    overrides = {"batch_norm": True} if hasattr(settings_of(name), "batch_norm") else {}
    without_gradient(build(name, MIXED, **overrides), MIXED, rows=1)


@pytest.mark.parametrize("name", TABULAR)
def test_one_field_is_refused_only_by_models_made_of_pairs(name):
    if name in MULTIPLY_PAIRS:
        with pytest.raises(InputError, match=r"^model\.architecture: .* at least 2 fields"):
            build(name, IDS[:1])
    else:
        without_gradient(build(name, IDS[:1]), IDS[:1])


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("finalmlp", {"heads": 3}, "heads: 3 must divide"),
        ("finalmlp", {"second_hidden": [6]}, r"heads: .* 6 \(model.second_hidden\)"),
        ("finalmlp", {"first_gate": ["usr"]}, "first_gate: no field 'usr'. Did you mean 'user'"),
        ("fgcnn", {"channels": [2, 2, 2]}, "channels: .* 7 fields at stage 3"),
        ("fgcnn", {"pool": 8}, "pool: "),
        ("adnfm", {"hidden": [8, 4]}, "hidden: .* equal widths"),
        ("adnfm", {"hidden": []}, "hidden: "),
        ("xdeepfm", {"maps": []}, "maps: "),
        ("fibinet", {"bilinear": "pair"}, "bilinear: "),
        ("autoint", {"heads": 0}, "heads: "),
        ("dnn", {"embedding": {"numeric": "bins"}}, "embedding.numeric: "),
    ],
)
def test_settings_that_cannot_work_are_refused_by_name(name, overrides, message):
    with pytest.raises(InputError, match=rf"^model\.{message}"):
        build(name, MIXED, **overrides)


def test_fnn_starts_from_a_copy_of_the_trained_fm():
    fnn = build("fnn", MIXED, embedding={"dim": 3, "numeric": "autodis"}).double()
    keys = list(fnn.state_dict())
    fm = randomise(fnn.pretraining())
    fnn.adopt(fm)
    values = random_batch(MIXED).fields
    assert torch.equal(fnn.embedding(values), fm.embedding(values))
    assert torch.equal(fnn.first_order(values), fm.linear.weights(values))
    assert fnn.embedding.table.data_ptr() != fm.embedding.table.data_ptr()
    assert list(fnn.state_dict()) == keys
