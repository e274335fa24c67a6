"""What training minimises, whichever model it trains."""

import torch
from torch import Tensor
from torch.nn import functional

from gmtctr.batches.batch import Batch


def log_loss(logits: Tensor, batch: Batch, weight: Tensor | None) -> Tensor:
    """The mean over log rows of the mean over their draws. `logits` is (rows, targets)."""
    assert batch.label is not None
    assert batch.source is not None
    draws = torch.bincount(batch.source)
    share = (1 if weight is None else weight) / (draws * len(draws))
    return functional.binary_cross_entropy_with_logits(
        logits[:, 0].to(batch.label.dtype), batch.label, share[batch.source], reduction="sum"
    )
