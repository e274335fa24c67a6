"""The parent of several workers. It hands out connections, leads reloads and replaces the dead.

uvicorn's supervisor spawns its workers, so that each would hold its own PyTorch, and gunicorn's
cannot reload all workers or none. With either, one worker may accept most of the connections.
The parent starts no thread and keeps no run open, so it can fork at any time.
"""

import json
import logging
import multiprocessing
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from threading import Event
from typing import Any

from gmtctr.errors import InputError
from gmtctr.serving.messages import Reloaded
from gmtctr.serving.settings import RunSource

log = logging.getLogger(__name__)

_TICK, _RESTART = 0.1, 1  # seconds between looks at the signals, and between forks after a death


@dataclass
class Channel:
    """One end of what joins a worker and the parent."""

    messages: Connection  # JSON lists, whose first element says what each is
    sockets: socket.socket  # carries accepted connections down, and a byte up as each one ends

    def send(self, *message: Any) -> None:
        with suppress(OSError):  # The other end is gone, which the next read will show.
            self.messages.send_bytes(json.dumps(message).encode())

    def receive(self) -> list[Any]:
        try:
            return json.loads(self.messages.recv_bytes())
        except (EOFError, OSError):
            return ["gone"]

    def close(self) -> None:
        self.messages.close()
        self.sockets.close()


@dataclass(eq=False)
class _Worker:
    process: BaseProcess
    channel: Channel
    ready: bool = False
    connections: int = 0


class Supervisor:
    """`work(channel, folder, run_id)` is a worker's life. `on_death` is given its process ID."""

    def __init__(
        self,
        listener: socket.socket,
        source: RunSource,
        run: tuple[Path, str],
        work: Callable[[Channel, Path, str], None],
        on_death: Callable[[int], None],
    ) -> None:
        self._listener, self._source, self._run = listener, source, run
        self._work, self._on_death = work, on_death
        self._workers: list[_Worker] = []
        self._asking: list[_Worker] = []  # those that wait for the next reload
        self._replies: dict[_Worker, list[Any]] = {}
        self._started, self._next_fork = False, 0.0
        listener.setblocking(False)

    def run(self, count: int, stop: Event, hangup: Event, on_ready: Callable[[], None]) -> None:
        """Returns once `stop` is set and the workers have answered their requests."""
        self._stop = stop
        try:
            while not stop.is_set():
                while len(self._workers) < count and time.monotonic() >= self._next_fork:
                    self._fork()
                self._attend()
                if not self._started and sum(w.ready for w in self._workers) == count:
                    self._started = True
                    on_ready()
                if self._started and (self._asking or hangup.is_set()):
                    hangup.clear()
                    self._reload()
        finally:
            self._listener.close()
            for worker in self._workers:
                worker.channel.close()  # as the parent's death would
            for worker in self._workers:
                worker.process.join()

    def _fork(self) -> None:
        ours, theirs = map(Channel, multiprocessing.Pipe(), socket.socketpair())

        def live() -> None:
            self._listener.close()
            for inherited in (ours, *(other.channel for other in self._workers)):
                inherited.close()
            self._work(theirs, *self._run)

        process = multiprocessing.get_context("fork").Process(target=live)
        process.start()
        theirs.close()
        ours.sockets.setblocking(False)
        self._workers.append(_Worker(process, ours))

    def _attend(self) -> None:
        """Deals with whatever comes within a tick."""
        ready = [worker for worker in self._workers if worker.ready]
        watched: list[Any] = [worker.channel.messages for worker in self._workers]
        watched += [worker.channel.sockets for worker in ready]
        found = wait([*watched, self._listener] if self._started and ready else watched, _TICK)
        for worker in list(self._workers):
            if worker.channel.sockets in found:
                with suppress(OSError):
                    worker.connections -= len(worker.channel.sockets.recv(4096))
            if worker.channel.messages in found:
                self._hear(worker, *worker.channel.receive())
        if self._listener in found:
            self._hand_out()

    def _hand_out(self) -> None:
        """The worker with the fewest connections gets the next one."""
        try:
            connection, _ = self._listener.accept()
        except OSError:  # The client has left already.
            return
        with connection:
            for worker in sorted(self._workers, key=lambda worker: worker.connections):
                with suppress(OSError):  # It has died, or its queue is full: try the next.
                    if worker.ready:
                        socket.send_fds(worker.channel.sockets, [b"c"], [connection.fileno()])
                        worker.connections += 1
                        self._workers.remove(worker)
                        self._workers.append(worker)  # so that equals take turns
                        return

    def _hear(self, worker: _Worker, kind: str, *rest: Any) -> None:
        if kind == "ready":
            worker.ready = True
        elif kind == "reload":
            self._asking.append(worker)
        elif kind == "reply":
            self._replies[worker] = list(rest)
        elif kind == "failed":
            self._bury(worker, rest[0])
        elif kind == "gone":
            self._bury(worker, None)

    def _bury(self, worker: _Worker, cause: str | None) -> None:
        self._workers.remove(worker)
        worker.channel.close()
        worker.process.join()
        pid, status = worker.process.pid, worker.process.exitcode
        assert pid
        self._on_death(pid)
        if self._stop.is_set():
            return
        cause = cause or f"It ended with status {status}."
        if not worker.ready and not (self._started and self._workers):
            raise InputError(f"A worker could not start. {cause}")
        log.error(f"Worker {pid} is being replaced. {cause}")
        self._next_fork = time.monotonic() + (0 if worker.ready else _RESTART)

    def _reload(self) -> None:
        """Every worker loads the run. Only if all succeed does any of them swap."""
        asking, self._asking = self._asking, []
        try:
            votes = self._ask("prepare", str(folder := self._source.resolved()))
        except (InputError, OSError) as error:  # it could not be fetched
            votes = [[f"Not reloaded. {error}", None]]
        causes = [cause for cause, _ in votes if cause]
        if len({run_id for _, run_id in votes}) != 1:
            causes.append("Not reloaded: the run changed, or the workers ended, while it loaded.")
        outcome = None
        if causes or self._stop.is_set():
            self._ask("abort")
            log.error(cause := causes[0] if causes else "Not reloaded: the server is stopping.")
        else:
            self._run, cause = (folder, votes[0][1]), None
            if done := self._ask("commit"):
                log.info(Reloaded(**(outcome := done[0][0])).summary())
        for worker in asking:
            worker.channel.send("reloaded", cause, outcome)

    def _ask(self, *message: Any) -> Sequence[list[Any]]:
        """The replies of the workers that live to give one. No worker is forked meanwhile."""
        self._replies = {}
        for worker in self._workers:
            worker.channel.send(*message)
        while not self._stop.is_set() and any(w not in self._replies for w in self._workers):
            self._attend()
        return [reply for worker, reply in self._replies.items() if worker in self._workers]
