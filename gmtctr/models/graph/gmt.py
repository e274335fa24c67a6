"""The Graph-Masked Transformer (Min et al., SIGIR 2022).

The defaults of `GMTSettings` are the published form. Every other value of an option below
"Extensions" is a departure from it.
"""

from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from gmtctr.batches.batch import Batch, Inputs, Neighbourhoods, Reads
from gmtctr.errors import InputError
from gmtctr.features.masks import MASKS, Mask
from gmtctr.features.node_features import NodeFeature
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.graph.node_input import NodeInput
from gmtctr.models.registry import register
from gmtctr.nn.curves import Curves
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.nn.groups import group_means, group_sizes
from gmtctr.nn.linear import Linear
from gmtctr.nn.mlp import HiddenSettings
from gmtctr.nn.transformer import MaskedLayer
from gmtctr.settings import Dropout, Share

ACTIVATIONS = {"prelu": nn.PReLU, "relu": nn.ReLU}


class GMTSettings(NetworkSettings, HiddenSettings):
    width: PositiveInt = 100
    heads: PositiveInt = 4  # must divide the width, and be a multiple of the masks
    layers: PositiveInt = 3
    activation: Literal["prelu", "relu"] = "prelu"
    layer_dropout: Dropout = 0.1
    # The heads are divided among them.
    masks: Annotated[tuple[Mask, ...], Field(min_length=1)] = MASKS
    consistency: NonNegativeFloat = 0.1  # the weight of the consistency loss
    draws: PositiveInt = 2  # neighbourhoods that the consistency loss compares
    scoring_draws: PositiveInt = 1  # neighbourhoods that a score is averaged over

    # Extensions
    redraw_share: Share = 1.0  # of a batch's rows, those that are drawn more than once
    node_features: tuple[NodeFeature, ...] = ()  # blocks of columns for each node
    counters: bool = False  # the row's as-of counters go to the roots and to the classifier
    # On a log with no times, each counter is bent by a learnt curve of so many straight pieces.
    counter_pieces: Annotated[int, Field(ge=0, le=64)] = 0
    link_bias: bool = False  # each kind of edge shifts the attention score
    pre_norm: bool = False  # normalise before each sub-layer
    # Pools all nodes, the roots and each side, or the roots.
    readout: Literal["mean", "sides", "roots"] = "mean"
    outcome_loss: NonNegativeFloat = 0.0  # the weight of predicting the outcomes too

    def reads(self) -> Reads:
        return Reads(
            history=self.counters,
            neighbourhood=True,
            masks=self.masks,
            root_masks=self.layers == 1 and self.readout == "roots",
            node_features=self.node_features,
            draws=self.draws if self.consistency else 1,
            redraw_share=self.redraw_share,
            scoring_draws=self.scoring_draws,
        )


@register("gmt", GMTSettings)
class GMT(Network):
    def __init__(self, settings: GMTSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        self.settings, width = settings, settings.width
        if width % settings.heads or settings.heads % len(settings.masks):
            raise InputError(
                f"model.heads={settings.heads} must divide model.width={width}, "
                f"and be a multiple of the {len(settings.masks)} model.masks."
            )
        self.nodes = NodeInput(inputs, settings.embedding, width)
        self.context = FieldEmbedding(inputs.fields, settings.embedding) if inputs.fields else None
        row_width = len(inputs.fields) * settings.embedding.dim + inputs.counters
        self.to_roots = Linear(row_width, 2 * width) if inputs.counters else None
        self.curves: nn.Module = nn.Identity()
        # The counters of a timed log drift, and curves then gain nothing on validation rows.
        if inputs.counters and settings.counter_pieces and not inputs.timed:
            self.curves = Curves(inputs.counters, settings.counter_pieces)
        self.layers = nn.ModuleList(self._layer(inputs) for _ in range(settings.layers))
        pooled = width * {"mean": 1, "roots": 2, "sides": 4}[settings.readout]
        self.classifier = settings.mlp(pooled + self.nodes.root_width + row_width)
        self.outcomes = None
        if settings.outcome_loss and inputs.outcomes:
            self.outcomes = nn.Linear(self.classifier.body.width, inputs.outcomes)

    def _layer(self, inputs: Inputs) -> nn.Module:
        settings = self.settings
        return MaskedLayer(
            settings.width,
            settings.heads,
            2 * settings.width,
            ACTIVATIONS[settings.activation](),
            settings.layer_dropout,
            settings.pre_norm,
            settings.link_bias,
        )

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        found, settings = batch.neighbourhoods, self.settings
        assert found is not None
        roots = torch.stack([found.offsets[:-1], found.offsets[:-1] + 1], dim=1).flatten()
        h, root_fields = self.nodes(found)
        row = [self.context(batch.fields).flatten(1)] if self.context else []
        if self.to_roots and batch.counters is not None:
            row.append(self.curves(batch.counters))
            h = h.index_add_(0, roots, self.to_roots(torch.cat(row, dim=1)).view(len(roots), -1))

        h, attention = self._encode(h, found, roots, explain)
        g = self._read_out(h, found, roots)

        joined = torch.cat([g, root_fields, *row], dim=1)
        hidden = self.last_hidden(joined, batch)
        loss = None
        if batch.source is not None:
            loss = g.new_zeros(())
            if settings.consistency:
                loss = settings.consistency * consistency_loss(g, batch.source)
            if self.outcomes and batch.outcomes is not None:
                error = functional.mse_loss(self.outcomes(hidden), batch.outcomes)
                loss = loss + settings.outcome_loss * error
        return Output(self.classifier.output(hidden).squeeze(-1), loss, attention, joined)

    def last_hidden(self, joined: Tensor, batch: Batch) -> Tensor:
        """The classifier's last hidden layer."""
        return self.classifier.body(joined)

    def _encode(
        self, h: Tensor, found: Neighbourhoods, roots: Tensor, explain: bool
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The nodes after the last layer: just the roots, when the readout reads no others."""
        attention, graph = {}, (found.offsets, found.masks, found.links)
        for depth, layer in enumerate(self.layers, start=1):
            if explain:
                attention[f"layer_{depth}"] = layer.weights(h, *graph)  # type: ignore[operator]
            last = depth == self.settings.layers and self.settings.readout == "roots"
            h = layer.at_roots(h, *graph) if last else layer(h, *graph)  # type: ignore[operator]
        return h, attention

    def _read_out(self, h: Tensor, found: Neighbourhoods, roots: Tensor) -> Tensor:
        rows = len(found.offsets) - 1
        if self.settings.readout == "mean":
            return group_means(h, found.row, rows)
        if self.settings.readout == "roots":
            return h.view(rows, -1)
        sides = group_means(h, 2 * found.row + found.side, 2 * rows)
        return torch.cat([h.index_select(0, roots).view(rows, -1), sides.view(rows, -1)], dim=1)


def consistency_loss(g: Tensor, source: Tensor) -> Tensor:
    """The mean of ‖g − ḡ‖ / D over the draws of rows that have several. ḡ is each row's mean."""
    mean = group_means(g, source, len(g)).index_select(0, source)
    distance = torch.linalg.vector_norm(g - mean, dim=1)  # whose gradient at 0 is 0
    return distance.sum() / ((group_sizes(source) > 1).sum().clamp(min=1) * g.shape[1])
