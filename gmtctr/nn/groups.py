"""Counts and means over groups of rows. Unlike `torch.bincount`, they never wait for a GPU."""

import torch
from torch import Tensor


def _counts(group: Tensor, groups: int) -> Tensor:
    return group.new_zeros(groups).index_add_(0, group, torch.ones_like(group))


def group_sizes(group: Tensor) -> Tensor:
    """For each row, the number of rows in its group. Groups are numbered below `len(group)`."""
    return _counts(group, len(group))[group]


def group_means(x: Tensor, group: Tensor, groups: int) -> Tensor:
    """(groups, width), with zeros for a group that has no row."""
    total = x.new_zeros(groups, x.shape[1]).index_add_(0, group, x)
    return total / _counts(group, groups).clamp(min=1).unsqueeze(1)
