"""The learnt curves of numeric columns."""

import numpy as np
import torch

from gmtctr.nn.curves import Curves
from gmtctr.nn.frozen import FrozenCurves


def bent(sample):
    curves = Curves(sample.shape[1], 4)
    curves.fit(sample)
    torch.nn.init.normal_(curves.rise, generator=torch.Generator().manual_seed(0))
    return curves.requires_grad_(False)


def test_a_curve_rises_by_its_weights_between_quantiles_and_is_straight_beyond():
    sample = torch.rand(500, 2, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 9])
    curves, x = bent(sample), torch.linspace(-1, 10, 200).expand(2, -1).T
    for k, column in enumerate(sample.numpy().T):
        knots = np.quantile(column, np.linspace(0.01, 0.99, 5))
        heights = np.r_[0, 3 * curves.rise[:, k].numpy().cumsum()]
        bend = np.interp(x[:, k], knots, heights) - np.interp(column, knots, heights).mean()
        np.testing.assert_allclose(
            curves(x)[:, k], x[:, k].numpy() + bend * (column.std() + 0.05), atol=1e-4
        )


def test_a_column_that_was_constant_in_the_sample_is_not_moved_by_rounding():
    curves = bent(torch.ones(50, 1))
    assert (curves(torch.tensor([[1.0], [1.0 + 1e-7], [1.0 - 1e-7]])) - 1).abs().max() < 1e-3


def test_the_frozen_form_gives_the_same_values():
    sample = torch.randn(200, 5, generator=torch.Generator().manual_seed(0))
    curves = bent(sample)
    np.testing.assert_allclose(FrozenCurves(curves)(sample.numpy()), curves(sample), atol=1e-4)
