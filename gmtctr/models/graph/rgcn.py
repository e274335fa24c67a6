"""R-GCN (Schlichtkrull et al., ESWC 2018): a mean and a matrix for each relation and direction."""

from torch import Tensor, nn

from gmtctr.batches.batch import Inputs, Neighbourhoods
from gmtctr.models.graph.message_passing import HeadlessSettings, MessagePassing
from gmtctr.models.registry import register


@register("rgcn", HeadlessSettings)
class RGCN(MessagePassing):
    def convolution(self, inputs: Inputs) -> nn.Module:
        from torch_geometric.nn import RGCNConv

        return RGCNConv(self.settings.width, self.settings.width, len(inputs.relations))

    def arguments(self, found: Neighbourhoods, edges: Tensor, links: Tensor) -> tuple[Tensor, ...]:
        return edges, self.relations(found, edges, links)
