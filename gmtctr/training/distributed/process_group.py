"""The processes that train one run together, and what they tell each other."""

import gc
import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed

from gmtctr.errors import InputError
from gmtctr.nn.devices import find_device
from gmtctr.storage import fingerprint
from gmtctr.training.cores import sharing_the_machine

log = logging.getLogger("gmtctr")


@dataclass(frozen=True)
class ProcessGroup:
    """Every rank must call a method that exchanges something. Alone, each costs nothing."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    neighbours: int = 1  # the processes that share this machine's cores, this one among them
    job: int = 0  # its number in a sweep whose jobs run side by side

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def has_terminal(self) -> bool:
        """Whether it may draw there: not if other jobs do too."""
        return self.leads and self.neighbours <= self.size

    def largest(self, *numbers: int) -> list[int]:
        return self.ask_largest(*numbers)()

    def ask_largest(self, *numbers: int) -> Callable[[], list[int]]:
        """Does not wait for the other ranks: the function that it returns does."""
        if self.size == 1:
            return lambda: list(numbers)
        values = torch.tensor(numbers)
        travelling = distributed.all_reduce(values, distributed.ReduceOp.MAX, async_op=True)

        def answer() -> list[int]:
            travelling.wait()
            return values.tolist()

        return answer

    def sum(self, values: np.ndarray) -> np.ndarray:
        """In place."""
        if self.size > 1:
            distributed.all_reduce(torch.from_numpy(values))
        return values

    def gather(self, part: torch.Tensor) -> torch.Tensor:
        """Every rank's tensor, stacked."""
        parts = [part] if self.size == 1 else [torch.empty_like(part) for _ in range(self.size)]
        if self.size > 1:
            distributed.all_gather(parts, part)
        return torch.stack(parts)

    def broadcast(self, content: bytes) -> bytes:
        """The leader's bytes."""
        (length,) = self.largest(len(content) * self.leads)
        buffer = bytearray(content if self.leads else length)
        if self.size > 1:
            distributed.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0)
        return bytes(buffer)

    def by_leader(self, work: Callable[[], Any]) -> Any:
        """The leader alone does `work`. All get its result, through JSON, or its error."""
        if self.size == 1:
            return work()
        try:
            outcome = {"result": work() if self.leads else None}
        except (InputError, OSError) as error:
            outcome = {"error": str(error)}
        outcome = json.loads(self.broadcast(json.dumps(outcome).encode()))
        if "error" in outcome:
            raise InputError(outcome["error"])
        return outcome["result"]

    def device(self, name: str) -> torch.device:
        """With CUDA, each rank on a machine has its own GPU, from the one that is named on.

        If none is named, the jobs of a sweep take the GPUs in turn.
        """
        device = find_device(name, "trainer.device")
        if device.type == "cpu" or (self.size == 1 and not self.job):
            return device
        first, count = device.index, torch.cuda.device_count()
        if first is None:
            first = self.job % max(count // self.size, 1) * self.size
        if (index := first + self.local_rank) >= count:
            raise InputError(
                f"Each process needs its own GPU, and there are {count}. "
                "Start fewer, or add trainer.device=cpu."
            )
        return torch.device("cuda", index)


def torchrun_group() -> ProcessGroup | None:
    """This process's place, if torchrun has started it among others."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["WORLD_SIZE"] == "1":
        return None
    names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
    return ProcessGroup(*(int(os.environ[name]) for name in names))


def refuse_torchrun(command: str) -> None:
    if torchrun_group():
        raise InputError(
            f"torchrun spreads one job, so it cannot run {command}. Leave torchrun out, "
            "and use trainer.processes."
        )


def first_to_say(message: str) -> bool:
    """Whether no other rank of torchrun's on this machine has had the same to say."""
    if not torchrun_group() or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return True
    place = [os.environ[name] for name in ("GROUP_RANK", "TORCHELASTIC_RESTART_COUNT")]
    try:
        address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        store = distributed.TCPStore(*address, timeout=timedelta(seconds=2))
        return store.add(f"gmtctr/{fingerprint(place, message)}", 1) == 1
    except distributed.DistError:  # the machine that keeps the store has ended
        return True


@contextmanager
def joined(
    group: ProcessGroup, device: torch.device, meeting: Path | None = None
) -> Iterator[None]:
    """Takes this process's place on its machine and among the ranks.

    They meet through the file `meeting`, or where torchrun says.
    """
    with sharing_the_machine(), _connected(group, device, meeting):
        yield


@contextmanager
def _connected(group: ProcessGroup, device: torch.device, meeting: Path | None) -> Iterator[None]:
    if group.size == 1:
        yield
        return
    # Optimisers import this, and its default arguments would keep the connection for ever.
    # Its threads would then race with Python's exit, and abort a process that has finished.
    import_module("torch.distributed.nn")
    level = log.level
    try:
        log.setLevel(level if group.leads else logging.ERROR)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group(
            "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo",
            store=distributed.FileStore(str(meeting), group.size) if meeting else None,
            rank=group.rank,
            world_size=group.size,
        )
        yield
    except RuntimeError as error:  # gloo has no class of its own for a broken connection
        if isinstance(error, distributed.DistError) or "gloo/transport" in str(error):
            raise ConnectionError(f"Process {group.rank} has lost another: {error}") from None
        raise
    finally:
        log.setLevel(level)
        if distributed.is_initialized():
            gc.collect()  # DistributedDataParallel holds the connection from a reference cycle
            distributed.destroy_process_group()
