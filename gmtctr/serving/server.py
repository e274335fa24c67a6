"""Runs the server: it binds its port, warms up, answers, and finishes its requests on exit."""

import asyncio
import gc
import logging
import multiprocessing
import signal
import socket
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import torch
import uvicorn
from fastapi import FastAPI
from prometheus_client.multiprocess import mark_process_dead

from gmtctr.errors import InputError, StoreError
from gmtctr.live.room import share_in
from gmtctr.serving.app import build_app
from gmtctr.serving.connections import Connection
from gmtctr.serving.monitor import Monitor
from gmtctr.serving.reloading import ReloadError, Switch
from gmtctr.serving.settings import RunSource, ServerSettings
from gmtctr.serving.supervisor import Channel, Supervisor
from gmtctr.serving.warming import release_free_memory
from gmtctr.serving.worker import Link
from gmtctr.storage import scratch_folder

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 60
# A ranking lets go of the GIL hundreds of times. While another thread parses or merges, it waits
# this long each time to get it back, and Python's default is 5 ms.
_SWITCH_SECONDS = 0.0001


def run_server(settings: ServerSettings, token: str | None, source: RunSource) -> None:
    """Returns after SIGTERM or Ctrl-C, once the requests under way are answered."""
    if settings.workers > 1 and "fork" not in multiprocessing.get_all_start_methods():
        raise InputError("workers= needs fork, which this system lacks. Start several servers.")
    if settings.workers > 1 and "until" in source.options:
        raise InputError("A rehearsal keeps its events in one process. Leave out workers=.")
    if settings.workers > 1 and source.options.get("device", "cpu") != "cpu":
        raise InputError("CUDA cannot be used across a fork. Leave out workers=, or device=.")
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(settings))
        hangup = stack.enter_context(_noticing("SIGHUP"))
        stack.callback(gc.unfreeze)
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        run = _run_alone if settings.workers == 1 else _run_workers
        run(settings, token, source, listener, url, hangup)


def _run_alone(
    settings: ServerSettings,
    token: str | None,
    source: RunSource,
    listener: socket.socket,
    url: str,
    hangup: threading.Event,
) -> None:
    switch = Switch.open(source, source.resolved(), Monitor())

    async def reload_on_hangup(server: uvicorn.Server) -> None:
        while True:
            await asyncio.sleep(0.1)
            if hangup.is_set() and switch.current.warm.is_set():
                hangup.clear()
                with suppress(ReloadError):  # which is logged
                    await switch.reload()

    def warmed(outcome: Future[None]) -> None:
        if outcome.exception():
            server.should_exit = True
            return
        gc.collect()
        gc.freeze()  # Otherwise a full collection would scan all of PyTorch during a request.
        _say_ready(url)

    server = _Server(build_app(switch, settings, token), reload_on_hangup)
    log.info(f"Listening on {url}, and warming up.")
    warming = switch.current.warm_up()
    warming.add_done_callback(warmed)
    server.run([listener])
    warming.result()


def _run_workers(
    settings: ServerSettings,
    token: str | None,
    source: RunSource,
    listener: socket.socket,
    url: str,
    hangup: threading.Event,
) -> None:
    log.info(f"Listening on {url}, and warming up.")
    folder = source.resolved()
    # The workers share what this loads: the libraries and the compiled kernels. It is closed
    # again, since neither a thread nor a connection to a database may cross a fork.
    with closing(Switch.open(source, folder, Monitor()).current) as trial:
        trial.warm_up().result()
    threads = max(torch.get_num_threads() // settings.workers, 1)  # within the quota, by now
    gc.collect()
    release_free_memory()
    gc.freeze()  # Otherwise a collection in a worker would copy every page that holds an object.
    with scratch_folder() as shared, _noticing("SIGINT", "SIGTERM") as stop:
        work = partial(_work, settings, token, source, shared, threads)
        forget = partial(mark_process_dead, path=str(shared))
        supervisor = Supervisor(listener, source, (folder, trial.run_id), work, forget)
        supervisor.run(settings.workers, stop, hangup, partial(_say_ready, url))


def _work(
    settings: ServerSettings,
    token: str | None,
    source: RunSource,
    shared: Path,
    threads: int,
    channel: Channel,
    folder: Path,
    run_id: str,
) -> None:
    torch.set_num_threads(threads)
    share_in(shared)
    try:
        switch = Switch.open(source, folder, Monitor(shared))
        with ExitStack() as on_failure:
            on_failure.callback(switch.current.close)
            if switch.current.run_id != run_id:
                raise InputError(f"{folder} now holds another run. Reload, to serve that one.")
            switch.current.warm_up().result()
            on_failure.pop_all()
    except (InputError, StoreError, OSError) as error:
        channel.send("failed", str(error))
        return
    link = Link(channel, switch)
    _Server(build_app(switch, settings, token, link.reload), link.start).run([])


def _say_ready(url: str) -> None:
    log.info(f"Ready. The API is described at {url}/docs")


class _Server(uvicorn.Server):
    """Starts the task `beside` once it serves."""

    def __init__(self, app: FastAPI, beside: Callable[[uvicorn.Server], Awaitable[None]]) -> None:
        config = uvicorn.Config(
            app,
            http=Connection,
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        super().__init__(config)
        self._beside = beside

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        with suppress(KeyboardInterrupt):  # uvicorn raises the signal again when it has drained
            super().run(sockets)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._task = asyncio.ensure_future(self._beside(self))


@contextmanager
def _noticing(*names: str) -> Iterator[threading.Event]:
    """An event that these signals set. Windows has no SIGHUP, and only one thread gets signals."""
    noticed = threading.Event()
    with ExitStack() as stack:
        for name in names if threading.current_thread() is threading.main_thread() else ():
            if number := getattr(signal, name, None):
                theirs = signal.signal(number, lambda *_: noticed.set())
                stack.callback(signal.signal, number, theirs)
        yield noticed


def _listen(settings: ServerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(f"Cannot listen: {error}. Choose another host= or port=.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # avoids a 40 ms delay
    return listener
