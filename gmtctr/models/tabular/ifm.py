"""The input-aware FM (Yu et al., IJCAI 2019): an MLP rescales each field's weight and vector."""

from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Output
from gmtctr.models.registry import register
from gmtctr.models.tabular.dnn import DNNSettings
from gmtctr.models.tabular.fm import FM
from gmtctr.nn.products import factorisation_machine


@register("ifm", DNNSettings)
class IFM(FM):
    def __init__(self, settings: DNNSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        self.body = settings.body(fields * dim)
        self.scores = nn.Linear(self.body.width, fields, bias=False)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        shares = self.scores(self.body(e.flatten(1))).softmax(1)
        factors = e.shape[1] * shares.unsqueeze(-1)  # their mean is 1, so equal shares give an FM
        return Output(self.linear(batch.fields, factors) + factorisation_machine(factors * e))
