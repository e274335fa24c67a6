"""Layers whose weights no longer change, on NumPy arrays, for scoring on the CPU.

They run the kernels of training. But their weights are laid out once, and no call goes through
PyTorch, whose operations cost more than the arithmetic of a short ranking. Make and call them under
`torch.no_grad`.
"""

import numpy as np
import torch
from torch import Tensor, nn

from gmtctr.compiled import kernel
from gmtctr.data.fields import NUMERIC_BOUND
from gmtctr.nn.curves import Curves
from gmtctr.nn.embedding import FieldEmbedding, FieldValues
from gmtctr.nn.fused_inputs import embedded, fields_of
from gmtctr.nn.kernels import norm
from gmtctr.nn.kernels.arrays import STRIP, array
from gmtctr.nn.kernels.fused import attend
from gmtctr.nn.kernels.operator import LINK_KINDS
from gmtctr.nn.kernels.roots import Operands
from gmtctr.nn.linear import in_strips, product
from gmtctr.nn.mlp import MLP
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
    """Outputs that are always 0 follow its own, up to a multiple of `STRIP`."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._weight = in_strips(array(weight).T)
        self._bias = None if bias is None else in_strips(array(bias)[None])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return product(x, self._weight, self._bias)


class FrozenMLP:
    """For ReLU, no batch norm, and hidden widths that `STRIP` divides."""

    def __init__(self, mlp: MLP) -> None:
        maps = (each for each in mlp.modules() if isinstance(each, nn.Linear))
        *self._hidden, self._output = (FrozenLinear(*each.parameters()) for each in maps)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        for linear in self._hidden:
            x = np.maximum(linear(x), 0)
        return self._output(x)[:, 0]


class FrozenCurves:
    def __init__(self, curves: Curves) -> None:
        self._low, self._high = array(curves.low), array(curves.high)
        self._slopes = array(curves.rise * curves.gain)
        self._shift = (array(curves.usual) * self._slopes).sum(0)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        out = x - self._shift
        _bend(x, self._low, self._high, self._slopes, out)
        return out


@kernel
def _bend(
    x: np.ndarray, low: np.ndarray, high: np.ndarray, slopes: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        for piece in range(len(slopes)):
            for k in range(out.shape[1]):
                out[row, k] += min(max(x[row, k], low[piece, k]), high[piece, k]) * slopes[piece, k]


class FrozenNorm:
    def __init__(self, source: nn.LayerNorm) -> None:
        self.weights, self.epsilon = (
            np.array([array(source.weight), array(source.bias)]),
            source.eps,
        )

    def __call__(self, h: np.ndarray) -> np.ndarray:
        work = norm.Normed.allocate(len(h), h.shape[1], self.epsilon)
        norm.normalise(h, self.weights, work)
        return work.x


class FrozenRootLayer:
    """`MaskedLayer.at_roots`, for a layer that `fuses` and has ReLU."""

    def __init__(self, layer: MaskedLayer) -> None:
        widen, _, narrow = layer.feed_forward
        self._bias = array(
            torch.zeros(layer.heads, LINK_KINDS) if layer.bias is None else layer.bias
        )
        self._probe, self._output = map(FrozenLinear, layer.root_maps())
        self._widen, self._narrow = (
            FrozenLinear(*linear.parameters()) for linear in (widen, narrow)
        )
        self._first_norm, self._second_norm = map(FrozenNorm, (layer.first_norm, layer.second_norm))

    def __call__(
        self, h: np.ndarray, at: np.ndarray, offsets: Tensor, masks: Tensor, links: Tensor
    ) -> np.ndarray:
        """For the roots, which are `at` these nodes."""
        roots, norm = h.take(at, axis=0), self._first_norm
        probes = self._probe(norm(roots)).reshape(len(at) // 2, -1, h.shape[1])
        weights = np.empty((len(h), STRIP), np.float32)
        graph = array(offsets), array(masks), array(links)
        inputs = Operands(h, norm.weights, probes, *graph, self._bias, weights)
        roots += self._output(attend(inputs, norm.epsilon).reshape(len(at), -1))
        return roots + self._narrow(np.maximum(self._widen(self._second_norm(roots)), 0))
