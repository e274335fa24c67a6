"""GAT (Veličković et al., ICLR 2018): additive attention over a node's neighbours and itself."""

from torch import nn

from gmtctr.batches.batch import Inputs
from gmtctr.models.graph.message_passing import MessagePassing, MessagePassingSettings
from gmtctr.models.registry import register


@register("gat", MessagePassingSettings)
class GAT(MessagePassing):
    def convolution(self, inputs: Inputs) -> nn.Module:
        from torch_geometric.nn import GATConv

        width, heads = self.settings.width, self.settings.heads
        return GATConv(width, width // heads, heads)
