"""Runs the server: it binds its port, warms up, answers, and finishes its requests on exit."""

import gc
import logging
import socket
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

import torch
import uvicorn

from gmtctr.errors import InputError
from gmtctr.inference.predictor import Predictor
from gmtctr.serving.app import build_app
from gmtctr.serving.service import Service
from gmtctr.serving.settings import ServerSettings

log = logging.getLogger(__name__)
_DRAIN_SECONDS = 60


def run_server(
    settings: ServerSettings, token: str | None, open_predictor: Callable[[], Predictor]
) -> None:
    """Returns after SIGTERM or Ctrl-C, once the requests under way are answered."""
    with _listen(settings) as listener:
        service = Service(_on_one_thread(open_predictor))
        config = uvicorn.Config(
            build_app(service, settings, token),
            log_config=None,
            log_level="warning",
            access_log=False,
            ws="none",
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        server = uvicorn.Server(config)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        log.info(f"Listening on {url}, and warming up.")

        def warmed(outcome: Future[None]) -> None:
            if outcome.exception():
                server.should_exit = True
                return
            gc.freeze()  # Otherwise a full collection would scan all of PyTorch during a request.
            log.info(f"Ready. The API is described at {url}/docs")

        warming = service.warm_up()
        warming.add_done_callback(warmed)
        with suppress(KeyboardInterrupt):  # uvicorn raises the signal again when it has drained
            server.run([listener])
        gc.unfreeze()
        warming.result()


def _on_one_thread(load: Callable[[], Predictor]) -> Predictor:
    """Loads the run with one thread, so that no OpenMP pool is left to compete with scoring.

    With more threads than cores, OpenMP would put them to sleep between any two operations.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return load()
    finally:
        torch.set_num_threads(threads)


def _listen(settings: ServerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen: {error}. Choose another host= or port=.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # avoids a 40 ms delay
    return listener
