"""Layers whose weights no longer change, on NumPy arrays, for scoring on the CPU.

They run the kernels of training. But their weights are laid out once, and no call goes through
PyTorch, whose operations cost more than the arithmetic of a short ranking. Make and call them under
`torch.no_grad`.
"""

from typing import NamedTuple, Self

import numpy as np
from torch import Tensor, nn

from gmtctr.data.fields import NUMERIC_BOUND
from gmtctr.nn.embedding import FieldEmbedding, FieldValues
from gmtctr.nn.fused_inputs import embedded, fields_of
from gmtctr.nn.kernels import attention, layer, roots, strips
from gmtctr.nn.kernels.arrays import STRIP, array, empty
from gmtctr.nn.kernels.fused import update_weights
from gmtctr.nn.kernels.operator import LINK_KINDS, check_arguments
from gmtctr.nn.kernels.threads import in_shares
from gmtctr.nn.transformer import MaskedLayer


class FrozenEmbedding:
    """Gives each row's fields side by side: (n, fields * dim)."""

    def __init__(self, embedding: FieldEmbedding) -> None:
        self._embedding, self._table = embedding, array(embedding.table)
        self._offsets = array(embedding.offsets)
        self._fuses = embedding.encoder == "linear" and not embedding.projections
        self._width = len(embedding.fields) * self._table.shape[1]

    def __call__(self, values: FieldValues) -> np.ndarray:
        if not self._fuses:
            return array(self._embedding(values).flatten(1))
        dim = self._table.shape[1]
        fields = fields_of(self._offsets, dim, values.categories, values.lists, values.numbers)
        if fields.numbers.size:
            fields = fields._replace(numbers=fields.numbers.clip(-NUMERIC_BOUND, NUMERIC_BOUND))
        return embedded(self._table, fields).reshape(-1, self._width)


class FrozenLinear:
    """For a number of outputs that `STRIP` divides."""

    def __init__(self, linear: nn.Linear) -> None:
        self._weight, self._bias = array(linear.weight.T), array(linear.bias)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if x.shape[1] != len(self._weight):
            raise ValueError(f"Expected {len(self._weight)} inputs, not {x.shape[1]}.")
        out = np.empty((len(x), len(self._bias)), np.float32)
        out[:] = self._bias
        strips.multiply(out, x, self._weight, True)
        return out


class MaskedRows(NamedTuple):
    """The arguments of `masked_attention` that all the layers of a network share."""

    offsets: np.ndarray
    masks: np.ndarray
    links: np.ndarray
    roots: np.ndarray  # the first two nodes of each row

    @classmethod
    def of(cls, offsets: Tensor, masks: Tensor, links: Tensor, nodes: int, heads: int) -> Self:
        """Checks them for layers with so many heads, as the kernels check nothing."""
        qkv, bias = masks.new_empty(nodes, 3, heads, 1), masks.new_empty(heads, LINK_KINDS)
        check_arguments(qkv, offsets, masks, links, bias)
        bounds, kinds = array(offsets), array(links)
        if (bounds[1:] - bounds[:-1]).min(initial=2) < 2 or kinds.max(initial=0) >= LINK_KINDS:
            raise ValueError(f"Each row needs two roots, and links below {LINK_KINDS}.")
        return cls(bounds, array(masks, np.float32), kinds, (bounds[:-1, None] + (0, 1)).ravel())


class FrozenLayer:
    """A `MaskedLayer` that `fuses`. With `at_roots` it gives what the method of that name does."""

    def __init__(self, source: MaskedLayer, at_roots: bool) -> None:
        first, (widen, _, narrow) = source.first_norm, source.feed_forward
        plain = source.qkv.weight, source.output.weight
        project, output = source.root_maps() if at_roots else plain
        others = [p for part in (source.second_norm, widen, narrow) for p in part.parameters()]
        self._update = layer.Update(*update_weights([output, *others], transposed=True))
        self._project = np.array([array(first.weight), array(first.bias)]), array(project.T)
        self._bias = np.zeros((source.heads, LINK_KINDS), np.float32)
        if source.bias is not None:
            self._bias = array(source.bias)
        self._at_roots, self._scale, self._epsilon = at_roots, source.scale, first.eps

    def __call__(self, h: np.ndarray, rows: MaskedRows) -> np.ndarray:
        """Each thread takes its rows through the whole layer."""
        own = h.take(rows.roots, axis=0) if self._at_roots else h
        starts = range(0, len(own) + 1, 2) if self._at_roots else rows.offsets
        update, (count, width) = self._update, own.shape
        projected, mixed = empty(count, self._project[1].shape[1]), empty(count, len(update.output))
        (middle, out), hidden = empty(2, count, width), empty(count, len(update.narrow))
        attend = self._attend_from_roots if self._at_roots else self._attend

        def work(first: int, last: int) -> None:
            at = slice(starts[first], starts[last])
            room = layer.Normed.allocate(layer.BLOCK, width, self._epsilon)
            layer.normed_linear(own[at], projected[at], *self._project, room)
            attend(h, projected, rows, first, last, mixed)
            layer.update(own[at], mixed[at], middle[at], hidden[at], out[at], update, room)

        in_shares(work, len(rows.masks), (projected.size + 2 * hidden.size) * width)
        return out

    def _attend(
        self, h: np.ndarray, qkv: np.ndarray, rows: MaskedRows, first: int, last: int,
        mixed: np.ndarray,
    ) -> None:  # fmt: skip
        (_, masks, n, _), heads = rows.masks.shape, len(self._bias)
        arrays = qkv.ravel(), rows.offsets, rows.masks.ravel(), rows.links.ravel(), self._bias
        inputs = attention.Operands(*arrays, heads, h.shape[1] // heads, masks, n, self._scale)
        room = attention.Buffers.allocate(n, inputs.width)
        attention.forward(inputs, room, first, last, mixed.ravel())

    def _attend_from_roots(
        self, h: np.ndarray, probes: np.ndarray, rows: MaskedRows, first: int, last: int,
        mixed: np.ndarray,
    ) -> None:  # fmt: skip
        shape = len(rows.masks), 2 * len(self._bias), h.shape[1]
        graph = rows.offsets, rows.masks, rows.links, self._bias, empty(len(h), STRIP)
        inputs = roots.Operands(h, self._project[0], probes.reshape(shape), *graph)
        room = roots.Buffers.allocate(rows.links.shape[1], h.shape[1], self._epsilon)
        roots.forward(inputs, room, first, last, mixed.reshape(shape))
