"""PNN (Qu et al., ICDM 2016): an MLP on the embeddings and their products.

`inner` gives the MLP every inner product, without the low-rank shortcut of the paper. `outer` gives
it s sᵀ, where s is the sum of the embeddings. `kernel` is the later form, e_iᵀ W_ij e_j for every
pair, which other libraries often call "outer".
"""

from typing import Literal

import torch

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.nn.mlp import HiddenSettings
from gmtctr.nn.products import Bilinear, Pairs


class PNNSettings(NetworkSettings, HiddenSettings):
    product: Literal["inner", "outer", "kernel"] = "inner"


@register("pnn", PNNSettings)
class PNN(Network):
    def __init__(self, settings: PNNSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.product = settings.product
        self.pairs = Pairs(fields)
        if self.product == "kernel":
            self.kernels = Bilinear(fields, dim, "interaction")
        products = dim * dim if self.product == "outer" else self.pairs.count
        self.mlp = settings.mlp(fields * dim + products)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        if self.product == "inner":
            products = self.pairs.inner(e)
        elif self.product == "outer":
            s = e.sum(1, keepdim=True)
            products = (s.mT * s).flatten(1)
        else:
            products = self.kernels(e).sum(2)
        return Output(self.mlp(torch.cat([e.flatten(1), products], dim=1)))
