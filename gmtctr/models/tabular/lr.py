"""Logistic regression: one weight per value. Of `embedding`, it reads only the numeric encoder."""

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldLinear


@register("lr", NetworkSettings)
class LR(Network):
    def __init__(self, settings: NetworkSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        self.linear = FieldLinear(inputs.fields, settings.embedding)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        return Output(self.linear(batch.fields))
