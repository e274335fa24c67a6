"""FinalMLP (Mao et al., AAAI 2023): two gated MLP streams, joined by a multi-head bilinear form.

A gate that reads fields takes them from the shared embedding table.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.errors import InputError, suggest
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.models.registry import register
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.nn.mlp import Body, HiddenSettings


class FinalMLPSettings(NetworkSettings, HiddenSettings):
    second_hidden: tuple[PositiveInt, ...] = (128,)  # `hidden` is the first stream's
    first_gate: tuple[str, ...] = ()  # the fields that it reads; if none, it learns one vector
    second_gate: tuple[str, ...] = ()
    gate_hidden: tuple[PositiveInt, ...] = (64,)
    heads: PositiveInt = 4


class Stream(nn.Module):
    def __init__(
        self, settings: FinalMLPSettings, inputs: Inputs, gate: str, hidden: tuple[int, ...]
    ) -> None:
        super().__init__()
        names, dim = [field.name for field in inputs.fields], settings.embedding.dim
        self.chosen = []
        for name in getattr(settings, gate):
            if name not in names:
                raise InputError(f"model.{gate}: no field '{name}'. {suggest(name, names)}")
            self.chosen.append(names.index(name))
        if not self.chosen:
            self.context = nn.Parameter(torch.randn(1, dim))
        gate_body = Body(max(1, len(self.chosen)) * dim, settings.gate_hidden)
        self.gate = nn.Sequential(gate_body, nn.Linear(gate_body.width, len(names) * dim))
        self.body = settings.body(len(names) * dim, hidden)

    def forward(self, e: Tensor) -> Tensor:
        context = e[:, self.chosen].flatten(1) if self.chosen else self.context
        return self.body(2 * torch.sigmoid(self.gate(context)) * e.flatten(1))


@register("finalmlp", FinalMLPSettings)
class FinalMLP(Network):
    def __init__(self, settings: FinalMLPSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        self.embedding = FieldEmbedding(inputs.fields, settings.embedding)
        self.first = Stream(settings, inputs, "first_gate", settings.hidden)
        self.second = Stream(settings, inputs, "second_gate", settings.second_hidden)
        heads, first, second = settings.heads, self.first.body.width, self.second.body.width
        if first % heads or second % heads:
            raise InputError(
                f"model.heads: {heads} must divide the last width of both streams, which are "
                f"{first} (model.hidden) and {second} (model.second_hidden)."
            )
        std = (heads / (first * second)) ** 0.5
        self.bilinear = nn.Parameter(torch.randn(heads, first // heads, second // heads) * std)
        self.output = nn.Linear(first + second, 1)

    def forward(self, batch: Batch, explain: bool = False) -> Output:
        e = self.embedding(batch.fields)
        streams = [self.first(e), self.second(e)]
        first, second = (stream.unflatten(1, (len(self.bilinear), -1)) for stream in streams)
        fused = torch.einsum("nha,hab,nhb->n", first, self.bilinear, second)
        return Output(self.output(torch.cat(streams, dim=1)).squeeze(-1) + fused)
