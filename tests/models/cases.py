"""Small fields, batches and networks for the tests of tabular models."""

import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import torch
import yaml

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.data.fields import NUMERIC_BOUND, PADDING, Field
from gmtctr.models.registry import architecture
from gmtctr.nn.embedding import FieldValues

CONFIGS = Path(__file__).parents[2] / "conf" / "model"

MULTIPLY_PAIRS = ["afm", "apnn", "difm", "ehafm", "ffm", "fgcnn", "fibinet", "fm", "fnn", "fwfm"]
MULTIPLY_PAIRS += ["hoafm", "ifm", "nfm", "pnn"]
TABULAR = [*MULTIPLY_PAIRS, "adnfm", "autoint", "autoint_plus", "dcfm", "dcn", "dcnv2", "deepfm"]
TABULAR += ["deep_crossing", "dnn", "finalmlp", "interhat", "interhat_s", "lr", "masknet"]
TABULAR += ["wide_deep", "xdeepfm"]

IDS = (
    Field("user", "categorical", "user", 7, is_id=True),
    Field("item", "categorical", "item", 9, is_id=True),
)
MIXED = (
    *IDS,
    Field("page", "categorical", "context", 3),
    Field("tags", "list", "item", 6),
    Field("interests", "list", "user", 4),
    Field("age", "numeric", "user"),
    Field("hour", "numeric", "context"),
)


def categorical(count):
    return IDS[:count] + tuple(
        Field(f"c{i}", "categorical", "context", 3 + i % 4) for i in range(2, count)
    )


def random_batch(fields, rows=5, dtype=torch.float64):
    """Row r has r % 4 values in each list, so some lists are empty and some are full."""
    generator = torch.Generator().manual_seed(0)
    categories = torch.zeros(rows, 0, dtype=torch.long)
    lists = []
    for field in fields:
        codes = torch.randint(field.size, (rows, 3), generator=generator)
        if field.kind == "categorical":
            categories = torch.cat([categories, codes[:, :1]], dim=1)
        elif field.kind == "list":
            lists.append(codes.where(torch.arange(3) < torch.arange(rows)[:, None] % 4, PADDING))
    count = sum(field.kind == "numeric" for field in fields)
    numbers = (2 * torch.rand(rows, count, generator=generator) - 1) * NUMERIC_BOUND
    return Batch(fields=FieldValues(categories, tuple(lists), numbers.to(dtype)))


def config(name):
    values = yaml.safe_load((CONFIGS / f"{name}.yaml").read_text())
    parents = [config(parent) for parent in values.pop("defaults", []) if parent != "_self_"]
    values.pop("trainer", None)
    values.pop("search", None)
    return {key: value for layer in [*parents, values] for key, value in layer.items()}


def settings_of(name, **overrides):
    values = config(name) | overrides
    return architecture(values["architecture"]).settings.parse(values, "model")


def build(name, fields, **overrides):
    settings = settings_of(name, **overrides)
    torch.manual_seed(0)
    return architecture(settings.architecture).build(settings, Inputs(fields=tuple(fields)))


def randomise(module):
    """Weights of scale 0.5: near their initial zeros, almost any two models agree."""
    generator = torch.Generator().manual_seed(1)
    for name, tensor in module.double().eval().state_dict().items():
        if tensor.is_floating_point():
            tensor.normal_(0, 0.5, generator=generator)
        if name.endswith("running_var"):
            tensor.abs_().add_(0.5)
    return module


@torch.no_grad()
def assert_every_parameter_matters(model, batch, expected, tolerance):
    """The logits are the `expected` ones, and stop being so when any one parameter is off."""

    def error():
        return (model(batch).logits - torch.as_tensor(expected)).abs().max()

    assert error() < tolerance
    for key, parameter in model.named_parameters():
        right = parameter.data
        parameter.data = right * 1.1
        assert error() > tolerance, key
        parameter.data = right


def import_deepctr():
    # The real module asks PyPI for the newest version as soon as the package is imported.
    sys.modules["deepctr_torch.utils"] = SimpleNamespace(check_version=lambda version: None)
    return import_module("deepctr_torch")
