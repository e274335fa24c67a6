"""A network's input layers as one operation each, for tensors that `trains` allows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gmtctr.nn.kernels.arrays import STRIP, array, empty

_BLOCK = 96  # nodes that are placed at a time


def embed_fields(
    table: Tensor, offsets: Tensor, categories: Tensor, lists: Sequence[Tensor], numbers: Tensor
) -> Tensor:
    """(n, fields, dim): a category's row, the mean of a list's rows, and a number times its row.

    `offsets` holds each field's first row in the table. A list is padded with negative codes.
    """
    from gmtctr.nn.kernels.inputs import Fields

    codes, listed = array(categories.long()), [array(each) for each in lists]
    fields = Fields(
        codes,
        np.concatenate([codes[:, :0], *listed], axis=1),
        np.cumsum([each.shape[1] for each in listed], dtype=np.int64),
        array(numbers.float()),
        array(offsets.long()),
        table.shape[1],
    )
    if fields.numbers.shape != (len(codes), len(fields.offsets) - codes.shape[1] - len(listed)):
        raise ValueError(f"The values are not those of {len(offsets)} fields of {len(codes)} rows.")
    return _EmbedFields.apply(table, fields)


class _EmbedFields(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, fields: Any) -> Tensor:
        from gmtctr.nn.kernels.inputs import embed

        out = table.new_zeros(len(fields.categories), len(fields.offsets), fields.dim)
        if not embed(fields, array(table).ravel(), array(out).ravel(), False):
            raise IndexError("A field has a code that lies outside the embedding table.")
        context.fields, context.shape = fields, table.shape
        return out

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor, None]:
        from gmtctr.nn.kernels.inputs import embed

        d_table = d_out.new_zeros(context.shape)
        embed(context.fields, array(d_table).ravel(), array(d_out).ravel(), True)
        return d_table, None


def place_nodes(
    mapped: Sequence[Tensor],
    indices: Sequence[Tensor],
    features: Sequence[Tensor],
    weights: Sequence[Tensor],
    place: Tensor,
) -> Tensor:
    """`cat([m[index] + f @ w for each type of node])[place]`, where `place` is a permutation.

    No gradient flows to the features.
    """
    slots, width = np.full(len(place), -1), mapped[0].shape[1]
    slots[array(place)] = np.arange(len(slots))
    types, start = [], 0
    for own, index, values, weight in zip(mapped, indices, features, weights, strict=True):
        rows, given = array(index.long()), array(values.float())
        shapes = own.shape[1], len(given), weight.shape
        if width % STRIP or shapes != (width, len(rows), (given.shape[1], width)):
            raise ValueError(f"The nodes' shapes do not fit together: {shapes}.")
        if len(rows) and not 0 <= rows.min() <= rows.max() < own.shape[0]:
            raise IndexError("A node has an index that lies outside its type.")
        types.append((rows, given, slots[start : (start := start + len(rows))]))
    if start != len(slots) or slots.min(initial=0) < 0:
        raise ValueError("place must name each node once.")
    return _PlaceNodes.apply(types, *mapped, *weights)


class _PlaceNodes(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, types: Any, *tensors: Tensor) -> Tensor:
        from gmtctr.nn.kernels import inputs

        context.types, context.shapes = types, [tensor.shape for tensor in tensors]
        width, arrays = tensors[0].shape[1], [array(tensor) for tensor in tensors]
        out, room = empty(sum(len(index) for index, _, _ in types), width), empty(_BLOCK, width)
        for t, (index, features, slots) in enumerate(types):
            inputs.place_nodes(arrays[t], index, features, arrays[len(types) + t], slots, out, room)
        return torch.from_numpy(out)

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        from gmtctr.nn.kernels import inputs

        gradients, types = [np.zeros(shape, np.float32) for shape in context.shapes], context.types
        given, room = array(d_out), empty(_BLOCK, d_out.shape[1])
        for t, (index, features, slots) in enumerate(types):
            d_mapped, d_weight = gradients[t], gradients[len(types) + t]
            inputs.place_nodes_backward(d_mapped, index, features, d_weight, slots, given, room)
        return None, *map(torch.from_numpy, gradients)
