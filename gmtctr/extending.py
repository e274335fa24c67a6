"""The public names for a model or a feature block of your own. See docs/extending.md."""

from gmtctr.batches.batch import Batch, Inputs, Neighbourhoods, Reads, Sequences
from gmtctr.features.past import Past, row_block
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.graph.node_input import NodeInput
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding

__all__ = [
    "Batch",
    "FieldEmbedding",
    "Inputs",
    "Neighbourhoods",
    "Network",
    "NetworkSettings",
    "NodeInput",
    "Output",
    "Past",
    "Reads",
    "Sequences",
    "register",
    "row_block",
]
