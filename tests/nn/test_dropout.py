import pytest
import torch

from gmtctr.nn.dropout import QuickDropout


@pytest.mark.parametrize("chance", [0.02, 0.5, 0.9])
def test_entries_are_dropped_independently_and_the_mean_stays(chance):
    torch.manual_seed(0)
    x = torch.ones(100_001, 4, requires_grad=True)
    y = QuickDropout(chance)(x)
    dropped = (y == 0).float()
    assert dropped.mean(0).tolist() == pytest.approx([chance] * 4, abs=0.005)
    assert (dropped.T.corrcoef() - torch.eye(4)).abs().max() < 0.02
    assert y.max().item() == pytest.approx(1 / (1 - chance), rel=1e-3)
    assert torch.autograd.grad(y.sum(), x)[0].equal(y)


@pytest.mark.parametrize("shape", [(0, 3), (1,), (3, 1, 5)])
def test_any_shape_passes_and_scoring_changes_nothing(shape):
    x, dropout = torch.rand(shape), QuickDropout(0.5)
    assert dropout(x).shape == shape
    assert dropout.eval()(x).equal(x)
