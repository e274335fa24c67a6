"""Linear maps through the kernel, against PyTorch's in float64."""

import pytest
import torch
from torch.nn import functional

from gmtctr.nn import linear


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"), [(1, 1, 16), (8, 16, 32), (23, 37, 48), (517, 50, 80)]
)
def test_the_values_and_the_gradients(rows, inputs, outputs, has_bias, monkeypatch):
    monkeypatch.setattr(linear, "_WORTHWHILE", 0)
    monkeypatch.setattr(linear, "has_wide_registers", lambda: True)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    torch.manual_seed(0)
    given = [torch.randn(inputs, rows).T, torch.randn(outputs, inputs), torch.randn(outputs)]
    given, d_out = given[: 2 + has_bias], torch.randn(outputs, rows).T
    exact = [each.double().requires_grad_() for each in given]
    found, expected = linear.linear(*(x.requires_grad_() for x in given)), functional.linear(*exact)
    assert found.grad_fn.name() == "_LinearBackward"
    ours = found, *torch.autograd.grad(found, given, d_out)
    theirs = expected, *torch.autograd.grad(expected, exact, d_out.double())
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4, check_dtype=False)
