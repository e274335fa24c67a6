"""The field-aware FM (Juan et al., RecSys 2016): a value has one vector per other field."""

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding, FieldLinear
from gmtctr.nn.products import Pairs


@register("ffm", NetworkSettings)
class FFM(Network):
    def __init__(self, settings: NetworkSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        fields, dim = len(inputs.fields), settings.embedding.dim
        self.pairs = Pairs(fields)
        side_by_side = settings.embedding.model_copy(update={"dim": (fields - 1) * dim})
        self.embedding = FieldEmbedding(inputs.fields, side_by_side)
        self.linear = FieldLinear(inputs.fields, settings.embedding)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        others = e.shape[1] - 1
        vectors = e.unflatten(2, (others, -1)).flatten(1, 2)  # (rows, fields·others, dim)
        i, j = self.pairs.left, self.pairs.right
        # A field has no vector for itself, so in field i those for later fields move down by one.
        i_to_j = vectors.index_select(1, i * others + j - 1)
        j_to_i = vectors.index_select(1, j * others + i)
        return Output(self.linear(batch.fields) + (i_to_j * j_to_i).sum((1, 2)))
