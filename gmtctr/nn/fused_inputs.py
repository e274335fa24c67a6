"""A network's input layers as one operation each, for tensors that `fits` allows."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gmtctr.nn.kernels.arrays import STRIP, array, empty

if TYPE_CHECKING:
    from gmtctr.nn.kernels.inputs import Fields

Matrices = Sequence[Tensor | np.ndarray]
NodeTypes = list[tuple[np.ndarray, np.ndarray, np.ndarray]]  # indices, features and slots

_BLOCK = 96  # nodes that are placed at a time


def embed_fields(
    table: Tensor, offsets: Tensor, categories: Tensor, lists: Sequence[Tensor], numbers: Tensor
) -> Tensor:
    """(n, fields, dim): a category's row, the mean of a list's rows, and a number times its row.

    `offsets` holds each field's first row in the table. A list is padded with negative codes.
    """
    fields = fields_of(array(offsets, np.int64), table.shape[1], categories, lists, numbers)
    return _EmbedFields.apply(table, fields)


def fields_of(
    offsets: np.ndarray, dim: int, categories: Tensor, lists: Sequence[Tensor], numbers: Tensor
) -> "Fields":
    """The arguments of `embed_fields`, checked and as the kernel takes them."""
    from gmtctr.nn.kernels.inputs import Fields

    codes, listed = array(categories, np.int64), [array(each) for each in lists]
    fields = Fields(
        codes,
        np.concatenate([codes[:, :0], *listed], axis=1),
        np.fromiter(accumulate(each.shape[1] for each in listed), np.int64),
        array(numbers, np.float32),
        offsets,
        dim,
    )
    if fields.numbers.shape != (len(codes), len(offsets) - codes.shape[1] - len(listed)):
        raise ValueError(f"The values are not those of {len(offsets)} fields of {len(codes)} rows.")
    return fields


def embedded(table: np.ndarray, fields: "Fields") -> np.ndarray:
    """`embed_fields` with no gradient."""
    from gmtctr.nn.kernels.inputs import embed

    out = np.zeros((len(fields.categories), len(fields.offsets), fields.dim), np.float32)
    if not embed(fields, table.ravel(), out.ravel(), False):
        raise IndexError("A field has a code that lies outside the embedding table.")
    return out


class _EmbedFields(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, fields: Any) -> Tensor:
        context.fields, context.shape = fields, table.shape
        return torch.from_numpy(embedded(array(table), fields))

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
    types = node_types(mapped, indices, features, weights, place)
    return _PlaceNodes.apply(types, *mapped, *weights)


def node_types(
    mapped: Matrices,
    indices: Sequence[Tensor],
    features: Sequence[Tensor],
    weights: Matrices,
    place: Tensor,
) -> NodeTypes:
    """The arguments of `place_nodes`, checked and as the kernel takes them."""
    slots, width = np.full(len(place), -1), mapped[0].shape[1]
    slots[array(place)] = np.arange(len(slots))
    types, start = [], 0
    for of_type, index, values, weight in zip(mapped, indices, features, weights, strict=True):
        rows, given = array(index, np.int64), array(values, np.float32)
        shapes = of_type.shape[1], len(given), weight.shape
        if width % STRIP or shapes != (width, len(rows), (given.shape[1], width)):
            raise ValueError(f"The nodes' shapes do not fit together: {shapes}.")
        if len(rows) and rows.view(np.uint64).max() >= of_type.shape[0]:  # unsigned, -1 is huge
            raise IndexError("A node has an index that lies outside its type.")
        types.append((rows, given, slots[start : (start := start + len(rows))]))
    if start != len(slots) or slots.min(initial=0) < 0:
        raise ValueError("place must name each node once.")
    return types


def placed(
    types: NodeTypes, mapped: Sequence[np.ndarray], weights: Sequence[np.ndarray]
) -> np.ndarray:
    """`place_nodes` with no gradient."""
    from gmtctr.nn.kernels import inputs

    width = mapped[0].shape[1]
    out, room = empty(sum(len(index) for index, _, _ in types), width), empty(_BLOCK, width)
    for of_type, (index, features, slots), weight in zip(mapped, types, weights, strict=True):
        inputs.place_nodes(of_type, index, features, weight, slots, out, room)
    return out


class _PlaceNodes(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, types: NodeTypes, *tensors: Tensor) -> Tensor:
        context.types, context.shapes = types, [tensor.shape for tensor in tensors]
        arrays = [array(tensor) for tensor in tensors]
        return torch.from_numpy(placed(types, arrays[: len(types)], arrays[len(types) :]))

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
