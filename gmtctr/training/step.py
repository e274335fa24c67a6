"""One update of a network."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from copy import deepcopy

import torch
from torch import Tensor

from gmtctr.batches.batch import Batch
from gmtctr.errors import InputError
from gmtctr.models.base import Network
from gmtctr.nn.attention import using_flex
from gmtctr.nn.embedding import FieldEmbedding
from gmtctr.training.distributed.gradients import Replicas, mean_of_ranks
from gmtctr.training.settings import TrainerSettings
from gmtctr.training.updates.dense import DenseAdamW
from gmtctr.training.updates.objective import objective
from gmtctr.training.updates.schedule import rate_share
from gmtctr.training.updates.sparse import SparseTable, StepSettings, by_row

_ADAM = "adam/"


class Stepper:
    """Updates a network, and keeps the moving average of its weights."""

    def __init__(
        self,
        network: Network,
        settings: TrainerSettings,
        rows: int = 0,
        target_weight: float | Sequence[float] = 1.0,
        epoch_steps: int = 1,
    ) -> None:
        self.network, self._settings, self.steps = network, settings, 0
        self._target_weight, self._epoch_steps = target_weight, epoch_steps
        self._penalty, self._rate = settings.penalty(rows), settings.learning_rate
        self._replicas: Replicas | None = None
        self._idle: Batch | None = None
        embeddings = {
            f"{name}.table": module
            for name, module in network.named_modules()
            if isinstance(module, FieldEmbedding)
        }
        self._sparse = {
            name: SparseTable(embedding)
            for name, embedding in embeddings.items()
            if settings.updates_sparsely(len(embedding.table))
        }
        dense = {name: p for name, p in network.named_parameters() if name not in self._sparse}
        self._dense: list[Tensor] = list(dense.values())
        self._penalised = [p for name, p in dense.items() if name in embeddings and self._penalty]
        self._averaged = deepcopy(network) if settings.averaging or self._sparse else network
        self._kept: list[Tensor] = [self._averaged.get_parameter(name) for name in dense]
        self._buffers = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        self._device = next(network.parameters()).device
        self._optimiser = DenseAdamW(self._dense)

    @property
    def averaged(self) -> Network:
        """The network to validate and to keep. Ask again after further steps."""
        for name, table in self._sparse.items():
            table.write_average(self._averaged.get_parameter(name).detach(), self._step_settings())
        for kept, buffer in zip(self._averaged.buffers(), self.network.buffers(), strict=True):
            kept.copy_(buffer)
        return self._averaged

    def loss(self, batch: Batch, weight: Tensor | None = None) -> Tensor:
        """The objective, plus the model's own loss."""
        halved, flex = self._settings.precision == "bfloat16", self._settings.flex_attention
        precision = torch.autocast(self._device.type, torch.bfloat16) if halved else nullcontext()
        with precision, using_flex(flex):
            output = self.network(batch)
            logits = self.network.target_head(output, batch)
        loss = objective(logits, batch, weight, self._settings.page_loss, self._target_weight)
        return loss if output.loss is None else loss + output.loss

    def warm_up(self, batch: Batch) -> None:
        """One pass that changes nothing, so that compilation is not timed as training."""
        for module in self.network.eval().modules():
            if isinstance(module, torch.nn.RNNBase):  # cuDNN has no backward pass in eval mode
                module.train()
        with torch.random.fork_rng(devices=[]):
            self._differentiate(batch, None, 1.0, lambda: None)

    @contextmanager
    def among_ranks(self, idle: Batch) -> Iterator[None]:
        """Meanwhile steps are shared with the other ranks.

        A rank that has no rows in a step must still take part, so it gives `idle` no weight.
        """
        self._replicas = Replicas(self._dense, self._buffers, self.loss, self._device)
        self._idle = idle
        try:
            yield
        finally:
            self._replicas = None

    def step(
        self,
        batch: Batch | None,
        weight: Tensor | None = None,
        share: float = 1.0,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        """Among several ranks, `batch` is this one's `share` of the step's rows, if it has any.

        `meanwhile` is called once, while the gradients travel, and must not read the weights.
        """
        self.steps += 1
        if not self.network.training:
            self.network.train()
        loss, touched = self._differentiate(batch, weight, share, meanwhile)
        for table in self._penalised:
            if table.grad is not None:  # the penalty's gradient, without a pass through autograd
                table.grad.add_(table.detach(), alpha=self._penalty)
        grads = [p.grad for p in self._dense if p.grad is not None] + [g for _, g in touched]
        norm = torch.nn.utils.get_total_norm(grads)
        # The step's only wait for a GPU. The size is not finite if the loss is not.
        if not math.isfinite(size := (0 * loss + norm).item()):
            raise InputError(
                f"The loss or its gradient is not finite at step {self.steps}. "
                "Lower trainer.learning_rate."
            )
        if size > self._settings.clip:
            torch._foreach_mul_(grads, self._settings.clip / (norm + 1e-6))
        self._update(touched)

    def _differentiate(
        self,
        batch: Batch | None,
        weight: Tensor | None,
        share: float,
        meanwhile: Callable[[], None],
    ) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """The loss, and the rows and gradients of sparse tables. Other parameters hold theirs."""
        self._optimiser.zero_grad()
        with ExitStack() as stack:
            for table in self._sparse.values():
                stack.enter_context(table.reading(self._step_settings()))
            if self._replicas:
                loss = self._replicas.differentiate((batch or self._idle, weight), share, meanwhile)
            else:
                assert batch is not None
                (loss := self.loss(batch, weight)).backward()
                meanwhile()
        touched = [table.gradient() for table in self._sparse.values()]
        if self._replicas:
            sent = ((rows, g) if batch else (rows[:0], g[:0]) for rows, g in touched)
            touched = [by_row(*mean_of_ranks(*each)) for each in sent]
        return loss.detach(), touched

    @torch.no_grad()
    def _update(self, touched: list[tuple[Tensor, Tensor]]) -> None:
        now = self._step_settings()
        self._optimiser.step(now.rate, self._settings.weight_decay)
        for table, (rows, gradient) in zip(self._sparse.values(), touched, strict=True):
            table.update(rows, gradient, now)
        if self._averaged is not self.network and self._dense:
            torch._foreach_lerp_(self._kept, self._dense, 1 - now.averaging)

    def _step_settings(self) -> StepSettings:
        settings = self._settings
        averaging = min(settings.averaging, self.steps / (self.steps + 10))  # forget the start
        rate = self._rate * rate_share(settings, self._epoch_steps, self.steps)
        return StepSettings(self.steps, rate, self._penalty, settings.weight_decay, averaging)

    def decay_rate(self, factor: float) -> None:
        self._rate *= factor

    def state(self) -> dict[str, Tensor]:
        """A copy, on the CPU, of all that later steps depend on, but for random numbers."""
        state = self._tensors() | {
            "steps": torch.tensor(self.steps),
            "rate": torch.tensor(self._rate, dtype=torch.float64),
        }
        state |= {_ADAM + name: value for name, value in self._optimiser.state.items()}
        return {name: value.to("cpu", copy=True).contiguous() for name, value in state.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for name, value in self._tensors().items():
            value.copy_(state[name])
        names = (name for name in state if name.startswith(_ADAM))
        self._optimiser.restore({name.removeprefix(_ADAM): state[name] for name in names})
        self.steps = int(state["steps"])
        self._rate = float(state["rate"])

    def _tensors(self) -> dict[str, Tensor]:
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        tensors |= {f"averaged/{number}": p.detach() for number, p in enumerate(self._kept)}
        for table, sparse in self._sparse.items():
            tensors |= {f"sparse/{table}/{name}": value for name, value in sparse.state().items()}
        return tensors
