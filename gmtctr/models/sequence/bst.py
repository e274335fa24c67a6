"""BST (Chen et al., DLP-KDD 2019): one Transformer layer over the clicks and the candidate."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, Output
from gmtctr.models.registry import register
from gmtctr.models.sequence.behaviour import BehaviourInput, TransformerSettings, padded

_DOUBLINGS = 26  # of a second: ages beyond a year share a bucket


@register("bst", TransformerSettings)
class BST(Network):
    edges: Tensor

    def __init__(self, settings: TransformerSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        embedding = settings.embedding
        self.input = BehaviourInput(inputs, embedding)
        # The first bucket holds the age 0, which only the candidate has.
        edges = torch.cat([torch.tensor([0]), 1_000_000 * 2 ** torch.arange(_DOUBLINGS)])
        self.register_buffer("edges", edges, persistent=False)
        self.ages = nn.Parameter(torch.randn(len(edges) + 1, embedding.dim) * embedding.init_std)
        width = self.input.item_width + embedding.dim
        self.transformer = settings.transformer(width, nn.LeakyReLU())
        self.mlp = settings.mlp(self.input.other_width + (settings.length + 1) * width)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        x = self.input(batch)
        real = functional.pad(x.real, (0, 1), value=True)
        items = torch.cat([padded(x.clicks, x.real), x.candidate.unsqueeze(1)], dim=1)[real]
        buckets = torch.bucketize(functional.pad(x.ages, (0, 1))[real], self.edges)
        tokens = torch.cat([items, self.ages.index_select(0, buckets)], dim=1)
        z = self.transformer(tokens, functional.pad(real.sum(1).cumsum(0), (1, 0)))
        joined = torch.cat([x.others, padded(z, real).flatten(1)], dim=1)
        return Output(self.mlp(joined), representation=joined)
