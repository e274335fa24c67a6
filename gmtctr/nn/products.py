"""Products of the embeddings of pairs of fields. `e` is (rows, fields, dim) throughout."""

import torch
from torch import Tensor, nn

from gmtctr.errors import InputError


def count_pairs(fields: int) -> int:
    """The number of pairs i < j. A model that multiplies fields needs at least one."""
    if fields < 2:
        raise InputError(
            "model.architecture: this model multiplies pairs of fields, so it needs at least 2 "
            f"fields and the data has {fields}. Add a column, or choose model=dnn."
        )
    return fields * (fields - 1) // 2


def bi_interaction(e: Tensor) -> Tensor:
    """Σ_{i<j} e_i ⊙ e_j in time linear in the fields: (rows, dim)."""
    return 0.5 * (e.sum(1).square() - e.square().sum(1))


def factorisation_machine(e: Tensor) -> Tensor:
    """Σ_{i<j} e_iᵀ e_j: (rows,)."""
    return bi_interaction(e).sum(1)


class BitwiseMixing(nn.Module):
    """Σ_{j≠i} w_ij ⊙ x_j for each field i, with one vector w_ij per head and ordered pair.

    `normalise` gives each coordinate of a field's weights unit length over j.
    """

    others: Tensor

    def __init__(self, fields: int, heads: int, dim: int, normalise: bool = False) -> None:
        super().__init__()
        count_pairs(fields)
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
