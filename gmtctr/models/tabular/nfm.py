"""The neural FM (He and Chua, SIGIR 2017): an MLP on the sum of all pairwise products.

`batch_norm` applies to that sum as well as to the hidden layers.
"""

from pydantic import PositiveInt
from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.models.tabular.fm import FM
from gmtctr.nn.dropout import QuickDropout
from gmtctr.nn.mlp import BatchNorm, HiddenSettings
from gmtctr.nn.products import bi_interaction
from gmtctr.settings import Dropout


class NFMSettings(NetworkSettings, HiddenSettings):
    hidden: tuple[PositiveInt, ...] = (128, 64)
    interaction_dropout: Dropout = 0.0


@register("nfm", NFMSettings)
class NFM(FM):
    def __init__(self, settings: NFMSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        dim = settings.embedding.dim
        self.norm = BatchNorm(dim) if settings.batch_norm else nn.Identity()
        self.dropout = QuickDropout(settings.interaction_dropout)
        self.mlp = settings.mlp(dim)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        pooled = self.dropout(self.norm(bi_interaction(self.embedding(batch.fields))))
        return Output(self.linear(batch.fields) + self.mlp(pooled))
