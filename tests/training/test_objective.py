import math

import numpy as np
import pytest
import torch

from gmtctr.batches.batch import Batch
from gmtctr.training.updates.objective import objective, page_loss


def test_the_page_loss_sets_each_click_against_the_skips_of_its_own_page():
    odds = torch.tensor([1.0, 2, 3, 4, 5, 6, 7, 8])
    label = torch.tensor([1.0, 0, 1, 0, 0, 0, 1, 1])  # the last two pages have one label each
    logits = odds.log().requires_grad_()
    losses = page_loss(logits, label, torch.tensor([0, 4, 6, 8]))
    np.testing.assert_allclose(
        losses.detach(), [math.log(7), 0, math.log(3), 0, 0, 0, 0, 0], 0, 1e-6
    )
    losses.sum().backward()
    assert logits.grad[4:].abs().max() < 1e-6


def test_the_page_loss_is_least_at_the_true_log_odds():
    """So it does not pull scores away from calibration."""
    random, truth = np.random.default_rng(0), torch.tensor([-2.0, -1, 0, 1])
    label = torch.tensor(random.random((20_000, 4))) < truth.sigmoid()
    logits = truth.clone().requires_grad_()
    pages = torch.arange(20_001) * 4
    (page_loss(logits.repeat(20_000), label.flatten().float(), pages).sum() / 20_000).backward()
    assert logits.grad.abs().max() < 0.01


def test_weights_count_and_a_target_that_is_not_known_yet_does_not():
    batch = Batch(
        None,
        label=torch.tensor([1.0, 0]),
        source=torch.arange(2),
        targets=torch.tensor([[-1.0], [1]]),
    )
    logits = torch.tensor([[3.0, 100], [1, 1 / 3]]).log()
    loss = objective(logits, batch, torch.tensor([2.0, 1]), page_weight=0, target_weight=0.5)
    assert loss.item() == pytest.approx((2 * math.log(4 / 3) + math.log(2) + math.log(4) / 2) / 2)
