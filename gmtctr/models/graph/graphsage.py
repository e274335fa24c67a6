"""GraphSAGE (Hamilton et al., NeurIPS 2017), with the mean aggregator."""

from torch import nn

from gmtctr.batches.batch import Inputs
from gmtctr.models.graph.message_passing import HeadlessSettings, MessagePassing
from gmtctr.models.registry import register


@register("graphsage", HeadlessSettings)
class GraphSAGE(MessagePassing):
    def convolution(self, inputs: Inputs) -> nn.Module:
        from torch_geometric.nn import SAGEConv

        return SAGEConv(self.settings.width, self.settings.width)
