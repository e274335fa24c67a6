"""What training minimises, whichever model it trains."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from gmtctr.batches.batch import Batch
from gmtctr.nn.groups import group_sizes


def objective(
    logits: Tensor,
    batch: Batch,
    weight: Tensor | None,
    page_weight: float,
    target_weight: float | Sequence[float],
) -> Tensor:
    """The log loss of each target, and where there are pages, a loss on the order of each.

    It is the mean over log rows of the mean over their draws. `logits` is (rows, targets).
    """
    assert batch.label is not None
    assert batch.source is not None
    share = 1 / (group_sizes(batch.source) * (batch.source.max() + 1))
    if weight is not None:
        share = share * weight[batch.source]
    logits = logits.to(batch.label.dtype)
    if batch.offset is not None:
        logits = logits + batch.offset.unsqueeze(1)
    loss = _log_loss(logits[:, 0], batch.label, share)
    if batch.targets is not None:
        known = share.unsqueeze(1) * (batch.targets >= 0) * share.new_tensor(target_weight)
        loss = loss + _log_loss(logits[:, 1:], batch.targets, known)
    if batch.pages is not None and page_weight:
        loss = loss + page_weight * share @ page_loss(logits[:, 0], batch.label, batch.pages)
    return loss


def _log_loss(logits: Tensor, label: Tensor, weight: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, label, weight, reduction="sum")


def page_loss(logits: Tensor, label: Tensor, pages: Tensor) -> Tensor:
    """For each click, -log of its softmax among itself and its page's skips; 0 for other rows.

    If logits are true log-odds, that softmax is the chance that the click is the right one of those
    rows. So this loss and the log loss have the same optimum, and scores stay calibrated.
    """
    page = torch.repeat_interleave(pages.diff(), output_size=len(logits))
    top = logits.new_zeros(len(pages) - 1).scatter_reduce(
        0, page, logits.detach(), "amax", include_self=False
    )
    logits = logits - top[page]
    skipped = torch.zeros_like(top).index_add(0, page, logits.exp() * (1 - label))
    return label * functional.softplus(skipped.clamp(min=1e-30).log()[page] - logits)
