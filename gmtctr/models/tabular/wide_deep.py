"""Wide&Deep (Cheng et al., DLRS 2016): logistic regression plus an MLP.

As is usual in benchmarks, the wide part has no crossed categories and is not trained by FTRL.
"""

from gmtctr.batches.batch import Batch
from gmtctr.models.base import Output
from gmtctr.models.registry import register
from gmtctr.models.tabular.deepfm import DeepFM
from gmtctr.models.tabular.dnn import DNNSettings


@register("wide_deep", DNNSettings)
class WideDeep(DeepFM):
    """DeepFM's layers, without the products of pairs."""

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        x0 = self.embedding(batch.fields).flatten(1)
        return Output(self.linear(batch.fields) + self.mlp(x0))
