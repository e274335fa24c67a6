"""The contract between a model and the rest of the pipeline."""

from dataclasses import dataclass, field

from torch import Tensor, nn

from gmtctr.batches.batch import Batch, Inputs, Reads
from gmtctr.nn.embedding import EmbeddingSettings
from gmtctr.settings import Settings


class ModelSettings(Settings):
    name: str = ""  # what reports call the model; by default, the name of its config
    architecture: str = ""  # its registered name

    def reads(self) -> Reads:
        return Reads()


class NetworkSettings(ModelSettings):
    embedding: EmbeddingSettings = EmbeddingSettings()


@dataclass(frozen=True)
class Output:
    logits: Tensor  # (rows,)
    loss: Tensor | None = None  # a scalar that the trainer adds to the log loss
    attention: dict[str, Tensor] = field(default_factory=dict)  # filled on request
    representation: Tensor | None = None  # (rows, any width): what further targets are learnt from


class Head(nn.Module):
    """Turns a network's output into a logit for each target. This one has a single target."""

    def forward(self, output: Output, batch: Batch) -> Tensor:
        """(rows, targets)"""
        return output.logits.unsqueeze(1)


class Network(nn.Module):
    """A neural model. It holds no training code, and knows nothing of targets or losses."""

    def __init__(self, settings: NetworkSettings, inputs: Inputs) -> None:
        super().__init__()
        self.target_head = Head()

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        raise NotImplementedError

    def pretraining(self) -> "Network | None":
        """A simpler model to be trained first, and then handed to `adopt`."""
        return None

    def adopt(self, pretrained: "Network") -> None:
        raise NotImplementedError
