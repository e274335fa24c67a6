"""The attentional FM (Xiao et al., IJCAI 2017): attention over the products of pairs of fields."""

from pydantic import PositiveInt
from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.models.tabular.fm import FM
from gmtctr.nn.dropout import QuickDropout
from gmtctr.nn.pooling import AttentionPooling
from gmtctr.nn.products import Pairs
from gmtctr.settings import Dropout


class AFMSettings(NetworkSettings):
    attention_dim: PositiveInt = 8
    dropout: Dropout = 0.0  # on the pooled product


@register("afm", AFMSettings)
class AFM(FM):
    def __init__(self, settings: AFMSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        self.pairs = Pairs(fields)
        self.pool = AttentionPooling(dim, settings.attention_dim)
        self.dropout = QuickDropout(settings.dropout)
        self.output = nn.Linear(dim, 1, bias=False)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        """Explains with `pairs`: (rows, pairs), in the order of `Pairs`."""
        pooled, weights = self.pool(self.pairs.products(self.embedding(batch.fields)))
        logits = self.linear(batch.fields) + self.output(self.dropout(pooled)).squeeze(-1)
        return Output(logits, attention={"pairs": weights} if explain else {})
