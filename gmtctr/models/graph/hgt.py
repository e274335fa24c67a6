"""HGT (Hu et al., WWW 2020): attention whose weights depend on the node types and the relation.

There is no relative temporal encoding; the `edges` node feature gives the age of edges to a root.
"""

import torch
from torch import Tensor, nn

from gmtctr.batches.batch import Inputs, Neighbourhoods
from gmtctr.models.graph.message_passing import MessagePassing, MessagePassingSettings
from gmtctr.models.registry import register


class TypedConvolution(nn.Module):
    """Hands nodes and edges to `HGTConv` type by type, as it wants them."""

    def __init__(self, inputs: Inputs, width: int, heads: int) -> None:
        from torch_geometric.nn import HGTConv

        super().__init__()
        self.types = [str(kind) for kind in range(len(inputs.node_fields))]
        self.relations = [tuple(map(str, relation)) for relation in inputs.relations]
        self.layer = HGTConv(width, width, (self.types, self.relations), heads)

    def forward(self, h: Tensor, place: Tensor, sizes: list[int], edges: list[Tensor]) -> Tensor:
        by_type = torch.zeros_like(h).index_copy(0, place, h).split(sizes)
        z = self.layer(
            dict(zip(self.types, by_type, strict=True)),
            dict(zip(self.relations, edges, strict=True)),
        )
        return torch.cat([z[kind] for kind in self.types]).index_select(0, place)


@register("hgt", MessagePassingSettings)
class HGT(MessagePassing):
    def __init__(self, settings: MessagePassingSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        self._relation_count = len(inputs.relations)

    def convolution(self, inputs: Inputs) -> nn.Module:
        return TypedConvolution(inputs, self.settings.width, self.settings.heads)

    def arguments(
        self, found: Neighbourhoods, edges: Tensor, links: Tensor
    ) -> tuple[Tensor, list[int], list[Tensor]]:
        sizes = [len(nodes.index) for nodes in found.types]
        within_type = torch.cat([torch.arange(size, device=edges.device) for size in sizes])
        ends, relation = within_type[found.place][edges], self.relations(found, edges, links)
        return found.place, sizes, [ends[:, relation == r] for r in range(self._relation_count)]
