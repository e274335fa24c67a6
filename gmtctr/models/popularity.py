"""Scores an item by its recent clicks alone, which shows what any other model adds to them."""

from fnmatch import fnmatchcase

import torch
from torch import nn

from gmtctr.batches.batch import Batch, Inputs, Reads
from gmtctr.errors import InputError
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register


class PopularitySettings(NetworkSettings):
    def reads(self) -> Reads:
        return Reads(history=True)


@register("popularity", PopularitySettings)
class Popularity(Network):
    """A logistic map from the item's share of the clicks in each window of the `trend` block.

    Its weights are positive, so more clicks never give a lower score.
    """

    def __init__(self, settings: PopularitySettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        numeric = [field for field in inputs.fields if field.kind == "numeric"]
        self._shares = [
            k
            for k, field in enumerate(numeric)
            if field.owner == "history" and fnmatchcase(field.name, "item.trend?.share")
        ]
        if not self._shares:
            raise InputError(
                "model=popularity needs data.item, and the block 'trend' in features.blocks."
            )
        self.log_weights = nn.Parameter(torch.full((len(self._shares),), -1.0))
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        shares = batch.fields.numbers[:, self._shares]
        return Output((shares * self.log_weights.exp()).sum(dim=1) + self.bias)
