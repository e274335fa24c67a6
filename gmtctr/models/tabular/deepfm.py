"""DeepFM (Guo et al., IJCAI 2017): a factorisation machine and an MLP on one embedding table."""

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, Output
from gmtctr.models.registry import register
from gmtctr.models.tabular.dnn import DNNSettings
from gmtctr.nn.embedding import FieldEmbedding, FieldLinear
from gmtctr.nn.products import factorisation_machine


@register("deepfm", DNNSettings)
class DeepFM(Network):
    def __init__(self, settings: DNNSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.linear = FieldLinear(inputs.fields, settings.embedding)
        self.mlp = settings.mlp(len(inputs.fields) * settings.embedding.dim)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        wide = self.linear(batch.fields) + factorisation_machine(e)
        return Output(wide + self.mlp(e.flatten(1)))
