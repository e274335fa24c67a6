import torch

from gmtctr.nn.mlp import MLP, BatchNorm


def test_batch_norm_matches_torch_on_several_rows():
    torch.manual_seed(0)
    x, ours, theirs = torch.randn(6, 3), BatchNorm(3), torch.nn.BatchNorm1d(3)
    assert torch.equal(ours(x), theirs(x))
    assert torch.equal(ours.running_var, theirs.running_var)


def test_one_row_trains_on_the_running_statistics_and_leaves_them_alone():
    torch.manual_seed(0)
    mlp = MLP(3, [16, 8], batch_norm=True)
    mlp(torch.randn(6, 3))
    before = [buffer.clone() for buffer in mlp.buffers()]
    row = torch.randn(1, 3)
    logit = mlp(row)
    logit.backward()
    assert all(parameter.grad.any() for parameter in mlp.parameters())
    assert all(map(torch.equal, before, mlp.buffers()))
    assert torch.equal(logit, mlp.eval()(row))
