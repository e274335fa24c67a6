"""DeepFM (Guo et al., IJCAI 2017): a factorisation machine and an MLP on one embedding table."""

from pydantic import PositiveInt

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding, FieldLinear
from gmtctr.nn.mlp import MLP
from gmtctr.nn.products import factorisation_machine
from gmtctr.settings import Dropout


class DeepFMSettings(NetworkSettings):
    hidden: tuple[PositiveInt, ...] = (256, 128)
    dropout: Dropout = 0.1


@register("deepfm", DeepFMSettings)
class DeepFM(Network):
    def __init__(self, settings: DeepFMSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.linear = FieldLinear(inputs.fields)
        width = len(inputs.fields) * settings.embedding.dim
        self.mlp = MLP(width, settings.hidden, settings.dropout)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        pairs = factorisation_machine(e)
        return Output(self.linear(batch.fields) + pairs + self.mlp(e.flatten(1)))
