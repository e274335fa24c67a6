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
from gmtctr.nn.kernels import fused, norm, strips
from gmtctr.nn.kernels.arrays import array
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

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._weight = array(weight.T)
        self._bias = np.zeros(len(weight), np.float32) if bias is None else array(bias)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        if x.shape[1] != len(self._weight):
            raise ValueError(f"Expected {len(self._weight)} inputs, not {x.shape[1]}.")
        out = np.empty((len(x), len(self._bias)), np.float32)
        out[:] = self._bias
        strips.multiply(out, x, self._weight, True)
        return out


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
        self._norm, self._epsilon = np.array([array(source.weight), array(source.bias)]), source.eps

    def __call__(self, h: np.ndarray) -> np.ndarray:
        work = norm.Normed.allocate(len(h), h.shape[1], self._epsilon)
        norm.normalise(h, self._norm, work)
        return work.x


class FrozenRootLayer:
    """`MaskedLayer.at_roots`, for a layer that `fuses` and has ReLU."""

    def __init__(self, layer: MaskedLayer) -> None:
        self._layer, (widen, _, narrow) = layer, layer.feed_forward
        self._probe, self._output = map(FrozenLinear, layer.root_maps())
        self._widen, self._narrow = (
            FrozenLinear(*linear.parameters()) for linear in (widen, narrow)
        )
        self._first_norm, self._second_norm = map(FrozenNorm, (layer.first_norm, layer.second_norm))

    def __call__(self, h: Tensor, roots: np.ndarray, *graph: Tensor) -> np.ndarray:
        """`graph` is the offsets, the masks and the links."""
        layer, at_roots, (offsets, masks, links) = self._layer, array(h).take(roots, axis=0), graph
        probes = self._probe(self._first_norm(at_roots)).reshape(len(masks), -1, at_roots.shape[1])
        mixed = fused.root_attention(
            h, layer.first_norm, torch.from_numpy(probes), offsets, masks, links, layer.bias
        )
        at_roots += self._output(array(mixed).reshape(len(at_roots), -1))
        return at_roots + self._narrow(np.maximum(self._widen(self._second_norm(at_roots)), 0))
