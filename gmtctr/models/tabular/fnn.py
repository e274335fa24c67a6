"""FNN (Zhang et al., ECIR 2016): a tanh MLP whose inputs start from a trained FM's weights.

The paper's layer-wise RBM pre-training of the hidden layers is left out.
"""

import torch
from torch import nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, Output
from gmtctr.models.registry import register
from gmtctr.models.tabular.dnn import DNNSettings
from gmtctr.models.tabular.fm import FM
from gmtctr.nn.embedding import FieldEmbedding, first_order
from gmtctr.nn.products import require_pairs


@register("fnn", DNNSettings)
class FNN(Network):
    def __init__(self, settings: DNNSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        require_pairs(len(inputs.fields))
        self.settings, self.inputs = settings, inputs
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.first_order = first_order(inputs.fields, settings.embedding)
        self.mlp = settings.mlp(len(inputs.fields) * (1 + settings.embedding.dim), nn.Tanh)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        x = torch.cat([self.first_order(batch.fields), self.embedding(batch.fields)], dim=2)
        return Output(self.mlp(x.flatten(1)))

    def pretraining(self) -> Network:
        """A new FM, to be trained first and handed to `adopt`."""
        return FM(self.settings, self.inputs)

    def adopt(self, pretrained: Network) -> None:
        self.embedding.load_state_dict(pretrained.get_submodule("embedding").state_dict())
        self.first_order.load_state_dict(pretrained.get_submodule("linear.weights").state_dict())
