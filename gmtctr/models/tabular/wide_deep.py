"""Wide&Deep (Cheng et al., DLRS 2016): logistic regression plus an MLP.

As is usual in benchmarks, the wide part has no crossed categories and is not trained by FTRL.
"""

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding, FieldLinear
from gmtctr.nn.mlp import HiddenSettings


class WideDeepSettings(NetworkSettings, HiddenSettings):
    pass


@register("wide_deep", WideDeepSettings)
class WideDeep(Network):
    def __init__(self, settings: WideDeepSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.linear = FieldLinear(inputs.fields, settings.embedding)
        self.mlp = settings.mlp(len(inputs.fields) * settings.embedding.dim)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        x0 = self.embedding(batch.fields).flatten(1)
        return Output(self.linear(batch.fields) + self.mlp(x0))
