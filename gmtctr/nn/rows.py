"""Taking rows of a matrix by their numbers."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gmtctr.nn.kernels.arrays import array, trains


def take_rows(table: Tensor, index: Tensor) -> Tensor:
    """`table.index_select(0, index)`, with a gradient that is quicker on the CPU."""
    return _TakeRows.apply(table, index) if trains(table) else table.index_select(0, index)


class _TakeRows(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, index: Tensor) -> Tensor:
        context.save_for_backward(index)
        context.shape = table.shape
        return table.index_select(0, index)  # which checks the index for the kernel too

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_rows: Tensor) -> tuple[Tensor, None]:
        from gmtctr.nn.kernels.passes import add_rows

        (index,), d_table = context.saved_tensors, d_rows.new_zeros(context.shape)
        add_rows(d_table.numpy(), array(index.long()), array(d_rows))
        return d_table, None
