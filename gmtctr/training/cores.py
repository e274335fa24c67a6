"""How many threads suit this machine, and how they wait when it is busy."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from gmtctr.nn.kernels.threads import can_shorten_waits, short_waits
from gmtctr.quota import usable_cores
from gmtctr.training.settings import TrainerSettings

_MOST_LOADERS = 8  # unless more are asked for; they take turns at Python's lock
_WATCH, _HOLD = 0.2, 10.0  # seconds: of watching for other programs, and of giving way to them
# A thread that shares its core is interrupted over 100 times a second, and others hardly ever.
_CROWDED = 50


def divide_cores(
    settings: TrainerSettings, cores: int, graph: bool, device: torch.device
) -> tuple[int, int]:
    """The threads for the network, and those for loading. `graph` is whether batches read it."""
    threads, loaders = torch.get_num_threads(), settings.loaders
    if device.type != "cpu":  # one core launches the GPU's work
        return threads, min(max(cores - 1, 1), _MOST_LOADERS) if loaders is None else loaders
    reserved = min(int(cores * settings.loader_share), _MOST_LOADERS) * graph
    if not settings.threads:
        threads = min(threads, max(cores - (reserved if loaders is None else loaders), 1))
    # More loaders than threads would only wait. Batches without a graph take no time to fill.
    spare = min(max(cores - threads, 0), threads + 1, _MOST_LOADERS) * graph
    return threads, spare if loaders is None else loaders


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def sharing_the_machine() -> Iterator[None]:
    """Meanwhile PyTorch keeps within the usable cores, and gives way to other busy programs.

    Its threads spin while they wait for each other, which is quickest on free cores. Beside other
    programs they would spin for a thread that is not running, so then they sleep instead. Their
    number does not change with the load, because that would change how sums are rounded.
    """
    done = threading.Event()
    watcher = threading.Thread(target=_give_way, args=[done], name="gmtctr-cores", daemon=True)
    if watching := can_shorten_waits():
        watcher.start()
    try:
        with using_threads(min(torch.get_num_threads(), usable_cores())):
            yield
    finally:
        done.set()
        if watching:
            watcher.join()


def _give_way(done: threading.Event) -> None:
    while not done.is_set():
        before, started = _interruptions(), time.monotonic()
        if done.wait(_WATCH):
            return
        if _interruptions() - before > _CROWDED * (time.monotonic() - started):
            with short_waits():
                done.wait(_HOLD)


def _interruptions() -> int:
    """How often a thread of this process has had to give up its core."""
    import resource  # Windows has none, and never gets here

    return resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw
