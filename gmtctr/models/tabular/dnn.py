"""An MLP on the concatenated embeddings."""

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.nn.mlp import HiddenSettings


class DNNSettings(NetworkSettings, HiddenSettings):
    """Shared by the models that have nothing to set but their embeddings and hidden layers."""


@register("dnn", DNNSettings)
class DNN(Network):
    def __init__(self, settings: DNNSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.mlp = settings.mlp(len(inputs.fields) * settings.embedding.dim)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        return Output(self.mlp(self.embedding(batch.fields).flatten(1)))
