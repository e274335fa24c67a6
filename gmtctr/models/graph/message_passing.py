"""What the graph baselines share: GMT, with message passing in place of its Transformer layers.

Neighbourhoods, node inputs, readout and losses stay GMT's, so a gap is due to the layers.
PyTorch Geometric takes seconds to import, so each model imports it when it is built.
"""

from dataclasses import replace
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, field_validator
from torch import Tensor, nn

from gmtctr.batches.batch import Inputs, Neighbourhoods, Reads
from gmtctr.graph.store.edges import LINKS, SELF
from gmtctr.models.graph.gmt import ACTIVATIONS, GMT, GMTSettings
from gmtctr.nn.dropout import QuickDropout


class MessagePassingSettings(GMTSettings):
    masks: tuple[Literal["induced"]] = ("induced",)  # messages pass along the graph's edges only
    link_bias: bool = False

    @field_validator("link_bias")
    @classmethod
    def _is_off(cls, on: bool) -> bool:
        if on:
            raise ValueError("only GMT's own layers have one.")
        return on

    def reads(self) -> Reads:
        return replace(super().reads(), masks=())


class HeadlessSettings(MessagePassingSettings):
    heads: Annotated[int, Field(ge=1, le=1)] = 1


class Residual(nn.Module):
    """h + act(convolution(h)), normalised before or after."""

    def __init__(self, convolution: nn.Module, settings: GMTSettings) -> None:
        super().__init__()
        self.convolution, self.pre_norm = convolution, settings.pre_norm
        self.norm = nn.LayerNorm(settings.width)
        self.activation = ACTIVATIONS[settings.activation]()
        self.dropout = QuickDropout(settings.layer_dropout)

    def forward(self, h: Tensor, *graph: Any) -> Tensor:
        z = self.convolution(self.norm(h) if self.pre_norm else h, *graph)
        h = h + self.dropout(self.activation(z))
        return h if self.pre_norm else self.norm(h)


class MessagePassing(GMT):
    relation_of: Tensor

    def __init__(self, settings: MessagePassingSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        types = len(inputs.node_fields)
        relation_of = torch.full((types, LINKS, types), -1)
        for number, relation in enumerate(inputs.relations):
            relation_of[relation] = number
        self.register_buffer("relation_of", relation_of, persistent=False)

    def convolution(self, inputs: Inputs) -> nn.Module:
        """A layer that is called with the nodes, and with what `arguments` gives."""
        raise NotImplementedError

    def arguments(self, found: Neighbourhoods, edges: Tensor, links: Tensor) -> tuple[Any, ...]:
        return (edges,)

    def relations(self, found: Neighbourhoods, edges: Tensor, links: Tensor) -> Tensor:
        """Each edge's place in `Inputs.relations`."""
        sizes = found.place.new_tensor([len(nodes.index) for nodes in found.types])
        source, target = torch.repeat_interleave(sizes)[found.place][edges]
        return self.relation_of[source, links.long(), target]

    def _layer(self, inputs: Inputs) -> nn.Module:
        return Residual(self.convolution(inputs), self.settings)

    def _encode(
        self, h: Tensor, found: Neighbourhoods, roots: Tensor, explain: bool
    ) -> tuple[Tensor, dict[str, Tensor]]:
        row, target, source = (found.links > SELF).nonzero(as_tuple=True)
        edges = torch.stack([source, target]) + found.offsets[row]
        graph = self.arguments(found, edges, found.links[row, target, source])
        for layer in self.layers:
            h = layer(h, *graph)
        return h.index_select(0, roots) if self.settings.readout == "roots" else h, {}
