"""Each model against float64 loops, on categorical, list and numeric fields."""

import numpy as np
import pytest
import torch

from gmtctr.nn.products import BitwiseMixing, bi_interaction
from tests.models import loops
from tests.models.cases import (
    MIXED,
    TABULAR,
    build,
    categorical,
    random_batch,
    randomise,
    settings_of,
)

SMALL = {"embedding": {"dim": 4}}
CASES = [
    ("deepfm", {}),
    ("interhat", {}),
    ("interhat", {"layer_norm": True}),
    ("interhat", {"literal": True, "heads": 3, "head_dim": 5}),
    ("interhat", {"orders": 2}),
    ("interhat_s", {"orders": 4}),
    ("autoint", {}),
    ("autoint", {"scale": True, "layer_norm": True, "layers": 3}),
    ("autoint", {"residual": False, "heads": 3, "head_dim": 5}),
    ("autoint_plus", {}),
    ("ehafm", {}),
    ("ehafm", {"layers": 3, "heads": 3, "projection": 6}),
    ("ehafm", {"layers": 1, "projection": None}),
    ("deepfm", {"batch_norm": True}),
    ("deepfm", {"embedding": {"dim": 4, "numeric": "buckets", "buckets": 5}}),
    ("deepfm", {"embedding": {"dim": 4, "numeric": "autodis", "temperature": 0.5}}),
    ("lr", {}),
    ("fm", {}),
    ("ffm", {}),
    *(("fwfm", {"linear": form}) for form in ["lw", "felv", "filv"]),
    ("afm", {}),
    ("nfm", {}),
    ("nfm", {"batch_norm": True}),
    ("hoafm", {}),
    ("hoafm", {"layers": 3, "batch_norm": True}),
    ("dnn", {}),
    ("fnn", {}),
    *(("pnn", {"product": product}) for product in ["inner", "outer", "kernel"]),
    ("wide_deep", {}),
    ("dcn", {}),
    ("dcnv2", {}),
    ("dcnv2", {"structure": "stacked"}),
    ("dcnv2", {"rank": 3, "experts": 2}),
    ("deep_crossing", {}),
    ("xdeepfm", {"maps": [5, 3, 2]}),
    *(("fibinet", {"bilinear": sharing}) for sharing in ["all", "each", "interaction"]),
    ("fibinet", {"gate": "relu", "reduction": 1}),
    ("fgcnn", {"channels": [3, 2], "new_maps": 2}),
    ("fgcnn", {"channels": [2], "kernel": 4, "pool": 3}),
    ("ifm", {"hidden": [8, 6]}),
    ("difm", {"hidden": [8, 6], "head_dim": 3}),
    ("dcfm", {}),
    ("apnn", {}),
    ("adnfm", {"hidden": [6, 6, 6]}),
    ("finalmlp", {}),
    ("finalmlp", {"first_gate": ["age", "user"], "second_gate": ["tags"], "hidden": [8]}),
    ("masknet", {}),
    ("masknet", {"structure": "serial"}),
]


class Case:
    def __init__(self, name, overrides):
        self.settings = settings_of(name, **SMALL | overrides)
        self.model = randomise(build(name, MIXED, **SMALL | overrides))
        self.batch = random_batch(MIXED, rows=4)
        self.weights = loops.Weights(self.model.state_dict())
        self.rows = [
            loops.Row(MIXED, self.batch.fields, index, self.settings.embedding)
            for index in range(4)
        ]

    def embeddings(self, row):
        return row.embed(self.weights / "embedding") if "embedding.table" in self.weights else []

    def expected(self):
        equation = getattr(loops, self.settings.architecture)
        return [equation(self.weights, self.settings, self.embeddings(r), r) for r in self.rows]

    def agrees_with(self, expected):
        with torch.no_grad():
            logits = self.model(self.batch).logits
        return logits.shape == (4,) and np.allclose(logits, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(("name", "overrides"), CASES, ids=str)
def test_logits_follow_the_equations(name, overrides):
    case = Case(name, overrides)
    assert case.agrees_with(case.expected())


@pytest.mark.parametrize(("name", "overrides"), CASES, ids=str)
def test_the_comparison_fails_when_any_one_parameter_is_off(name, overrides):
    case = Case(name, overrides)
    expected = case.expected()
    for key, parameter in case.model.named_parameters():
        right = parameter.data
        parameter.data = right * 1.01 + 0.01
        assert not case.agrees_with(expected), key
        parameter.data = right


@pytest.mark.parametrize("name", ["interhat", "autoint", "afm"])
def test_explanations_are_the_attention_weights_of_the_equations(name):
    case = Case(name, {})
    explained = case.model(case.batch, explain=True)
    plain = case.model(case.batch)
    assert not plain.attention
    assert torch.equal(explained.logits, plain.logits)
    equation = getattr(loops, f"{name}_explained")
    for index, row in enumerate(case.rows):
        _, expected = equation(case.weights, case.settings, case.embeddings(row))
        assert explained.attention.keys() == expected.keys()
        for key, weights in explained.attention.items():
            np.testing.assert_allclose(weights[index].detach(), expected[key], atol=1e-10)


def test_ehafm_has_the_parameters_that_its_formula_counts():
    """md + dD + (L-1)HD² + m(m-1)HDL + mL + 1"""
    model = build("ehafm", categorical(7), embedding={"dim": 8}, projection=32, heads=2, layers=2)
    total = sum(parameter.numel() for parameter in model.parameters())
    assert total - model.embedding.table.numel() == 7751


def test_hoafm_with_equal_weights_sums_the_pairwise_products():
    mixing = BitwiseMixing(fields=5, heads=1, dim=3, normalise=True)
    torch.nn.init.constant_(mixing.weight, 0.3)
    e = torch.randn(3, 5, 2, generator=torch.Generator().manual_seed(0))
    summed = (e * mixing(e).squeeze(1)).sum(1).T
    torch.testing.assert_close(summed, 2 / 4**0.5 * bi_interaction(e.permute(2, 1, 0)))


def test_every_tabular_model_has_a_case():
    assert {name for name, _ in CASES} == set(TABULAR)
