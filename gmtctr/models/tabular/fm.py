"""The factorisation machine (Rendle, ICDM 2010): first-order weights and all inner products."""

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding, FieldLinear
from gmtctr.nn.products import factorisation_machine, require_pairs


@register("fm", NetworkSettings)
class FM(Network):
    """A factorisation machine. Its variants inherit the embeddings and the first-order term."""

    def __init__(self, settings: NetworkSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        require_pairs(len(inputs.fields))
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.linear = FieldLinear(inputs.fields, settings.embedding)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        return Output(self.linear(batch.fields) + factorisation_machine(e))
