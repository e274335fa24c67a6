"""The input-aware FM (Yu et al., IJCAI 2019): an MLP rescales each field's weight and vector."""

from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding, FieldLinear
from gmtctr.nn.mlp import HiddenSettings
from gmtctr.nn.products import factorisation_machine, require_pairs


class IFMSettings(NetworkSettings, HiddenSettings):
    pass


@register("ifm", IFMSettings)
class IFM(Network):
    def __init__(self, settings: IFMSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        require_pairs(fields)
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.linear = FieldLinear(inputs.fields, settings.embedding)
        self.body = settings.body(fields * dim)
        self.scores = nn.Linear(self.body.width, fields, bias=False)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        shares = self.scores(self.body(e.flatten(1))).softmax(1)
        factors = e.shape[1] * shares.unsqueeze(-1)  # their mean is 1, so equal shares give an FM
        return Output(self.linear(batch.fields, factors) + factorisation_machine(factors * e))
