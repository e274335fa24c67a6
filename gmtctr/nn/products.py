"""Products of the embeddings of pairs of fields. `e` is (rows, fields, dim) throughout."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from gmtctr.errors import InputError
from gmtctr.nn.kernels.arrays import array, fits

Sharing = Literal["all", "each", "interaction"]  # one matrix, one per field, or one per pair


def require_pairs(fields: int) -> None:
    if fields < 2:
        raise InputError(
            "model.architecture: this model multiplies pairs of fields, so it needs at least 2 "
            f"fields and the data has {fields}. Add a column, or choose model=dnn."
        )


class _BiInteraction(torch.autograd.Function):
    """Autograd's own gradient takes several passes over `e`, and a tenth of DeepFM's step."""

    @staticmethod
    def forward(context: Any, e: Tensor) -> Tensor:
        from gmtctr.nn.kernels import passes

        sums, out = (e.new_empty(len(e), e.shape[2]) for _ in range(2))
        passes.bi_interaction(array(e.flatten(1)), array(sums), array(out))
        context.save_for_backward(e, sums)
        return out

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_out: Tensor) -> Tensor:
        from gmtctr.nn.kernels import passes

        e, sums = context.saved_tensors
        d_e = e.new_empty(e.shape)
        passes.bi_interaction_backward(*map(array, (e.flatten(1), sums, d_out, d_e.flatten(1))))
        return d_e


def bi_interaction(e: Tensor) -> Tensor:
    """Σ_{i<j} e_i ⊙ e_j in time linear in the fields: (rows, dim)."""
    if fits(e, e.shape[2]):
        return _BiInteraction.apply(e)
    return 0.5 * (e.sum(1).square() - e.square().sum(1))


def factorisation_machine(e: Tensor) -> Tensor:
    """Σ_{i<j} e_iᵀ e_j: (rows,)."""
    return bi_interaction(e).sum(1)


class Pairs(nn.Module):
    """The pairs of fields i < j, in the order (1, 2), (1, 3), ..., (m-1, m)."""

    left: Tensor
    right: Tensor

    def __init__(self, fields: int) -> None:
        super().__init__()
        require_pairs(fields)
        left, right = torch.triu_indices(fields, fields, offset=1)
        self.register_buffer("left", left, persistent=False)
        self.register_buffer("right", right, persistent=False)
        self.count = len(left)

    def products(self, e: Tensor) -> Tensor:
        """e_i ⊙ e_j: (rows, pairs, dim)"""
        return e.index_select(1, self.left) * e.index_select(1, self.right)

    def inner(self, e: Tensor) -> Tensor:
        """e_iᵀ e_j: (rows, pairs)"""
        return (e @ e.mT).flatten(1).index_select(1, self.left * e.shape[1] + self.right)


class Bilinear(nn.Module):
    """(e_i W) ⊙ e_j for every pair: (rows, pairs, dim)."""

    def __init__(self, fields: int, dim: int, sharing: Sharing) -> None:
        super().__init__()
        self.pairs = Pairs(fields)
        self.sharing = sharing
        # The last field is never on the left of a pair, so it has no matrix.
        count = {"all": 1, "each": fields - 1, "interaction": self.pairs.count}[sharing]
        self.weight = nn.Parameter(torch.randn(count, dim, dim) / dim**0.5)

    def forward(self, e: Tensor) -> Tensor:
        e = e.transpose(0, 1).contiguous()  # with fields first, pairs are gathered in whole blocks
        if self.sharing == "interaction":
            left = e.index_select(0, self.pairs.left) @ self.weight
        else:
            left = (e[:-1] @ self.weight).index_select(0, self.pairs.left)
        return (left * e.index_select(0, self.pairs.right)).transpose(0, 1)


class BitwiseMixing(nn.Module):
    """Σ_{j≠i} w_ij ⊙ x_j for each field i, with one vector w_ij per head and ordered pair.

    `normalise` gives each coordinate of a field's weights unit length over j.
    """

    others: Tensor

    def __init__(self, fields: int, heads: int, dim: int, normalise: bool = False) -> None:
        super().__init__()
        require_pairs(fields)
        self.normalise = normalise
        self.weight = nn.Parameter(
            torch.randn(dim, heads, fields, fields - 1) / (fields - 1) ** 0.5
        )
        slot = torch.arange(fields - 1)
        others = slot + (slot >= torch.arange(fields).unsqueeze(1))  # row i lists every j ≠ i
        self.register_buffer("others", others, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """(dim, fields, rows) -> (dim, heads, fields, rows)

        With rows last, the sum is one batched matrix product and no activation is transposed.
        """
        w: Tensor = self.weight
        if self.normalise:
            w = w * w.square().sum(-1, keepdim=True).clamp(min=1e-12).rsqrt()
        dim, heads, fields, _ = w.shape
        square = w.new_zeros(dim, heads, fields, fields).scatter(-1, self.others.expand_as(w), w)
        return (square.flatten(1, 2) @ x).unflatten(1, (heads, fields))
