"""InterHAt (Li et al., WSDM 2020): a Transformer layer, then attention within and across orders.

The authors' code adds residuals and layer normalisation to the Transformer layer. `layer_norm`
can leave out the second, and `literal` gives the paper's equation, which has neither.
InterHAt-S has no Transformer layer.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.nn.interacting import SelfAttention
from gmtctr.nn.mlp import HiddenSettings
from gmtctr.nn.pooling import AttentionPooling
from gmtctr.settings import Dropout


class InterHAtSettings(NetworkSettings, HiddenSettings):
    transformer: bool = True  # false gives InterHAt-S
    literal: bool = False  # the paper's equation, with no residuals
    # After each residual. It scales a rare value's small embedding up, and so undoes the prior.
    layer_norm: bool = False
    heads: PositiveInt = 2
    head_dim: PositiveInt = 8
    feed_forward: PositiveInt = 64
    orders: PositiveInt = 3
    attention_dim: PositiveInt = 16
    hidden: tuple[PositiveInt, ...] = (64,)
    dropout: Dropout = 0.0  # in the final MLP


class FieldTransformer(nn.Module):
    def __init__(self, settings: InterHAtSettings) -> None:
        super().__init__()
        dim, inner = settings.embedding.dim, settings.feed_forward
        self.attention = SelfAttention(dim, settings.heads, settings.head_dim, scale=True)
        self.merge = nn.Linear(settings.heads * settings.head_dim, dim, bias=False)
        self.feed_forward = nn.Sequential(nn.Linear(dim, inner), nn.ReLU(), nn.Linear(inner, dim))
        self.literal = settings.literal
        norm = nn.LayerNorm if settings.layer_norm and not self.literal else nn.Identity
        self.attention_norm, self.output_norm = norm(dim), norm(dim)

    def forward(self, e: Tensor) -> Tensor:
        mixed = self.merge(self.attention(e))
        if self.literal:
            return torch.relu(self.feed_forward(mixed))
        y = self.attention_norm(e + mixed)
        return self.output_norm(y + self.feed_forward(y))


@register("interhat", InterHAtSettings)
class InterHAt(Network):
    def __init__(self, settings: InterHAtSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        dim, width = settings.embedding.dim, settings.attention_dim
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.transformer = FieldTransformer(settings) if settings.transformer else nn.Identity()
        self.over_fields = nn.ModuleList(
            AttentionPooling(dim, width, bias=False) for _ in range(settings.orders)
        )
        self.over_orders = AttentionPooling(dim, width, bias=False)
        self.mlp = settings.mlp(dim)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        """Explains with `fields`, (rows, orders, fields), and `orders`, (rows, orders)."""
        x = first = self.transformer(self.embedding(batch.fields))
        summaries: list[Tensor] = []
        field_weights = []
        for pool in self.over_fields:
            if summaries:
                x = torch.addcmul(x, summaries[-1].unsqueeze(1), first)
            summary, weights = pool(x)
            summaries.append(summary)
            field_weights.append(weights)
        summary, order_weights = self.over_orders(torch.stack(summaries, dim=1))
        attention = {"fields": torch.stack(field_weights, dim=1), "orders": order_weights}
        return Output(self.mlp(summary), attention=attention if explain else {})
