import torch

from gmtctr.nn.products import bi_interaction, factorisation_machine


def test_each_field_of_a_factorisation_machine_is_drawn_by_the_sum_of_the_others():
    e = torch.tensor([[[1.0], [2.0], [4.0]]], requires_grad=True)
    total = factorisation_machine(e)
    total.backward()
    assert (total.item(), e.grad.flatten().tolist()) == (14, [6, 5, 3])


def test_the_gradient_of_pairwise_products_agrees_with_finite_differences():
    e = torch.randn(3, 4, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert torch.autograd.gradcheck(bi_interaction, e.requires_grad_())
