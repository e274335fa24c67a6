import torch

from gmtctr.training.updates.dense import DenseAdamW


def test_the_updates_are_those_of_pytorchs_optimiser_also_after_a_restore():
    torch.manual_seed(0)
    theirs = [torch.randn(shape, requires_grad=True) for shape in [(3,), (2, 3), (4, 1)]]
    ours = [p.detach().clone() for p in theirs]
    groups = [{"params": theirs[1:]}, {"params": theirs[:1], "weight_decay": 0}]
    reference, optimiser = torch.optim.AdamW(groups, 0.1, weight_decay=0.3), DenseAdamW(ours)
    for step in range(6):
        reference.zero_grad()
        optimiser.zero_grad()
        for a, b in list(zip(ours, theirs, strict=True))[: 2 + step % 2]:
            a.grad = b.grad = torch.randn_like(a)
        reference.step()
        optimiser.step(0.1, 0.3)
        state, optimiser = optimiser.state, DenseAdamW(ours)
        optimiser.restore(state)
    for a, b in zip(ours, theirs, strict=True):
        torch.testing.assert_close(a, b.detach())
