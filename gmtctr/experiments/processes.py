"""Starts the processes of one job on this machine, and sees to it that all of them end.

It imports nothing heavy, since a launcher's workers run it and nothing else.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from gmtctr.errors import InputError
from gmtctr.storage import read_json, scratch_folder
from gmtctr.training.signals import Signals
from gmtctr.training.workspace import BusyError

_GRACE = 10  # seconds for the others to end by themselves, once one has failed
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
    number: int = 0  # among those jobs
    gpus: str | None = None  # CUDA_VISIBLE_DEVICES, in place of what a launcher has set


def run_processes(order: Order) -> None:
    """A signal is passed on to the ranks, and takes effect here when they have saved."""
    with Signals() as signals:
        while not _run_once(order, signals):
            signals.deliver(signals.pending)
            order = replace(order, resume=True)  # its handler wants the job to go on


def run_numbered(orders: Sequence[Order], task: Mapping[str, int]) -> Exception | None:
    """A launcher's task. Its error is returned, so that the launcher carries on with the others."""
    try:
        run_processes(orders[task["number"]])
    except (InputError, OSError) as error:
        return error
    return None


def describe(error: Exception) -> dict[str, str]:
    kind = next(kind for kind in _ERRORS if isinstance(error, kind))
    return {"kind": kind.__name__, "message": str(error)}


def _run_once(order: Order, signals: Signals) -> bool:
    """False if a signal has stopped the job."""
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        (folder / "order.json").write_text(json.dumps(asdict(order)), encoding="utf-8")
        ranks = []
        for rank in range(order.size):
            command = [sys.executable, "-P", "-m", f"{__package__}.worker", str(folder), str(rank)]
            # A worker ends when its standard input does, that is, when this process dies.
            process = subprocess.Popen(command, stdin=subprocess.PIPE, env=_environment(order))
            ranks.append(stack.enter_context(process))
            stack.callback(process.kill)
        codes = _wait(ranks, signals)
        if codes == [0] * order.size:
            return True
        if signals.pending:
            return False
        raise _cause(codes, folder)


def _environment(order: Order) -> dict[str, str]:
    own = {"PYTHONPATH": os.pathsep.join(sys.path)}
    if order.gpus is not None:
        own["CUDA_VISIBLE_DEVICES"] = order.gpus
    loopback = next((name for _, name in socket.if_nameindex() if name.startswith("lo")), "lo")
    return os.environ | own | {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}


def _wait(ranks: list[subprocess.Popen[bytes]], signals: Signals) -> list[int | None]:
    deadline, told = float("inf"), False
    while None in (codes := [rank.poll() for rank in ranks]) and time.monotonic() < deadline:
        if signals.pending and not told:
            told = True
            for rank in ranks:
                rank.terminate()
        if any(codes):
            deadline = min(deadline, time.monotonic() + _GRACE)
        time.sleep(0.05)
    return codes


def _cause(codes: list[int | None], folder: Path) -> Exception:
    """The error that came first: a lost connection only follows from another."""
    kinds, errors = {kind.__name__: kind for kind in _ERRORS}, []
    for rank, code in enumerate(codes):
        if (report := folder / f"{rank}.json").exists():
            found = read_json(report)
            errors.append(kinds[found["kind"]](found["message"]))
        elif code:
            how = f"status {code}"
            with suppress(ValueError):
                how = signal.Signals(-code).name
            errors.append(ChildProcessError(f"Training process {rank} has ended with {how}."))
    return min(errors, key=lambda error: isinstance(error, ConnectionError))
