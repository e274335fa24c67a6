"""The public names from which a model of your own is made. See docs/extending.md."""

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding

__all__ = ["Batch", "FieldEmbedding", "Inputs", "Network", "NetworkSettings", "Output", "register"]
