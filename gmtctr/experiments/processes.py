"""Starts the processes of one job on this machine, through PyTorch's elastic launcher.

This is the layer below torchrun's agent, whose rendezvous would listen on every network interface.
"""

import json
import logging
import os
import signal
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock
from torch.distributed.elastic import multiprocessing as elastic

from gmtctr.errors import InputError
from gmtctr.storage import read_json, scratch_folder
from gmtctr.storage.mirror import staging
from gmtctr.training.signals import StopSignals, handlers_restored
from gmtctr.training.workspace import BusyError

_SAVING = 3600  # seconds that the ranks get to save, after a signal
_ERRORS = (BusyError, InputError, ConnectionError, OSError)  # passed on as they are


@dataclass(frozen=True)
class Order:
    """All that a new process needs to know. It travels as JSON."""

    job: dict[str, Any]
    out: str
    resume: bool
    size: int
    module: str  # that registers the model
    level: int  # of logging
    threads: int | None  # for each process; PyTorch's choice, shared out, when not given
    jobs: int = 1  # that run on the machine at once
    versions: dict[str, int] = field(default_factory=dict)  # of the lake tables to read
    number: int = 0  # among those jobs
    gpus: str | None = None  # CUDA_VISIBLE_DEVICES, in place of what a launcher has set


def run_processes(order: Order) -> None:
    """A signal is passed on to the ranks, and takes effect here when they have saved."""
    with StopSignals() as signals:
        while not _run_once(order, signals):
            signals.deliver(signals.pending)
            order = replace(order, resume=True)  # its handler wants the job to go on


def run_numbered(orders: Sequence[Order], task: Mapping[str, int]) -> Exception | None:
    """A launcher's task. Its error is returned, so that the launcher carries on with the others."""
    try:
        with staging((order := orders[task["number"]]).out) as out:
            run_processes(replace(order, out=str(out)))
    except (InputError, OSError) as error:
        return error
    return None


def describe(error: Exception) -> dict[str, str]:
    kind = next(kind for kind in _ERRORS if isinstance(error, kind))
    return {"kind": kind.__name__, "message": str(error)}


def _run_once(order: Order, signals: StopSignals) -> bool:
    """False if a signal has stopped the job."""
    # A worker waits for this lock, and so ends if this process dies.
    with scratch_folder() as folder, FileLock(folder / "parent.lock"):
        (folder / "order.json").write_text(json.dumps(asdict(order)), encoding="utf-8")
        ranks = _start(order, folder)
        try:
            while not (ended := ranks.wait(0.1, period=0.1)):
                if signals.pending:
                    ranks.close(timeout=_SAVING)
        finally:
            ranks.close(timeout=1)  # after a second Ctrl-C
        if ended.is_failed() and not signals.pending:
            raise _cause(ended, folder)
        return not ended.is_failed()


def _start(order: Order, folder: Path) -> elastic.PContext:
    logging.getLogger(elastic.__name__).setLevel(logging.CRITICAL)  # `_cause` says what went wrong
    worker = "-P", "-m", f"{__package__}.worker", str(folder)
    arguments = {rank: (*worker, str(rank)) for rank in range(order.size)}
    environments = {rank: _environment(order) for rank in arguments}
    with handlers_restored():  # the launcher's own would stay for ever
        logs = elastic.DefaultLogsSpecs(str(folder))
        return elastic.start_processes("gmtctr", sys.executable, arguments, environments, logs)


def _environment(order: Order) -> dict[str, str]:
    """What the launcher adds to this process's."""
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    if order.gpus is not None:
        paths["CUDA_VISIBLE_DEVICES"] = order.gpus
    loopback = next((name for _, name in socket.if_nameindex() if name.startswith("lo")), "lo")
    return paths | {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}


def _cause(ended: elastic.RunProcsResult, folder: Path) -> Exception:
    """The error that came first: a lost connection only follows from another."""
    kinds, errors = {kind.__name__: kind for kind in _ERRORS}, []
    for rank, failure in ended.failures.items():  # in the order in which they ended
        if (report := folder / f"{rank}.json").exists():
            found = read_json(report)
            errors.append(kinds[found["kind"]](found["message"]))
        elif not errors or failure.exitcode != -signal.SIGTERM:  # which the launcher sends the rest
            how = f"status {failure.exitcode}"
            with suppress(ValueError):
                how = signal.Signals(-failure.exitcode).name
            errors.append(ChildProcessError(f"Training process {rank} has ended with {how}."))
    return min(errors, key=lambda error: isinstance(error, ConnectionError))
