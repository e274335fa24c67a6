"""What the models of behaviour sequences share: their settings, inputs and layers."""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from gmtctr.batches.batch import Batch, Inputs, Reads
from gmtctr.data.fields import PADDING
from gmtctr.errors import InputError
from gmtctr.models.base import NetworkSettings
from gmtctr.nn.embedding import EmbeddingSettings, FieldEmbedding
from gmtctr.nn.mlp import HiddenSettings
from gmtctr.nn.transformer import MaskedLayer
from gmtctr.settings import Dropout


class BehaviourSettings(NetworkSettings, HiddenSettings):
    length: Annotated[int, Field(gt=0, le=1000)] = 20  # how many of the latest clicks are read

    def reads(self) -> Reads:
        return Reads(sequence=self.length)


class TransformerSettings(BehaviourSettings):
    heads: PositiveInt = 2
    layer_dropout: Dropout = 0.0

    def transformer(self, width: int, activation: nn.Module) -> MaskedLayer:
        if width % self.heads:
            raise InputError(
                f"model.heads={self.heads} must divide the width of a step, {width}, "
                "which is a multiple of model.embedding.dim."
            )
        return MaskedLayer(width, self.heads, 2 * width, activation, self.layer_dropout)


@dataclass(frozen=True)
class Behaviour:
    others: Tensor  # o, (rows, other_width)
    candidate: Tensor  # q, (rows, item_width)
    clicks: Tensor  # k, (clicks, item_width): those of all rows end to end, oldest first
    real: Tensor  # (rows, length): the slots that hold a click; padding is on the left
    ages: Tensor  # (rows, length), in microseconds

    @property
    def row(self) -> Tensor:
        """The row of the batch that each click belongs to."""
        return self.real.nonzero()[:, 0]


class BehaviourInput(nn.Module):
    """An item is the embeddings of all its fields, whether it is the candidate or a click."""

    def __init__(self, inputs: Inputs, embedding: EmbeddingSettings) -> None:
        super().__init__()
        self.others = FieldEmbedding(inputs.fields, embedding)
        self.items = FieldEmbedding(inputs.item_fields, embedding)
        self.other_width = len(inputs.fields) * embedding.dim
        self.item_width = len(inputs.item_fields) * embedding.dim

    def forward(self, batch: Batch) -> Behaviour:
        found = batch.sequences
        assert found is not None
        items, real = self.items(found.items).flatten(1), found.steps != PADDING
        clicks = items.index_select(0, found.steps[real])
        others = self.others(batch.fields).flatten(1)
        return Behaviour(others, items[: len(real)], clicks, real, found.ages)


def padded(x: Tensor, real: Tensor) -> Tensor:
    """(true entries of `real`, width) -> (*real.shape, width), with zeros elsewhere."""
    slots = real.flatten().nonzero().squeeze(1)
    return x.new_zeros(real.numel(), x.shape[1]).index_copy(0, slots, x).unflatten(0, real.shape)


class CandidateAttention(nn.Module):
    """softmax_t(x_tᵀ W q) over the real steps; all zero for a row that has none."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, candidate: Tensor, real: Tensor) -> Tensor:
        scores = (x * self.project(candidate).unsqueeze(1)).sum(-1)
        return scores.masked_fill(~real, torch.finfo(x.dtype).min).softmax(1) * real
