"""A worker's side of the channel to its parent."""

import asyncio
import socket
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn

from gmtctr.serving.connections import Connection
from gmtctr.serving.messages import Reloaded
from gmtctr.serving.reloading import ReloadError, Switch
from gmtctr.serving.supervisor import Channel

_STOPPING = "Not reloaded: the server is stopping."


class Link:
    def __init__(self, channel: Channel, switch: Switch) -> None:
        self._channel, self._switch = channel, switch
        self._waiting = deque[asyncio.Future[Reloaded]]()
        self._tasks: set[asyncio.Task[Any]] = set()
        channel.sockets.setblocking(False)

    async def start(self, server: uvicorn.Server) -> None:
        """From now on, `server` gets the parent's connections, and stops when the parent does."""
        self._server, self._loop = server, asyncio.get_running_loop()
        self._loop.add_reader(self._channel.messages.fileno(), self._hear)
        self._loop.add_reader(self._channel.sockets.fileno(), self._adopt)
        self._channel.send("ready")

    async def reload(self) -> Reloaded:
        """Has the parent reload every worker."""
        if self._server.should_exit:
            raise ReloadError(_STOPPING)
        self._waiting.append(outcome := self._loop.create_future())
        self._channel.send("reload")
        return await outcome

    def _hear(self) -> None:
        match self._channel.receive():
            case ["prepare", folder]:
                self._spawn(self._prepare(Path(folder)))
            case ["commit"]:
                self._channel.send("reply", self._switch.commit().model_dump())
            case ["abort"]:
                self._switch.abort()
                self._channel.send("reply")
            case ["reloaded", None, outcome]:
                self._waiting.popleft().set_result(Reloaded(**outcome))
            case ["reloaded", cause, _]:
                self._waiting.popleft().set_exception(ReloadError(cause))
            case ["gone"]:
                self._loop.remove_reader(self._channel.messages.fileno())
                self._server.should_exit = True
                while self._waiting:
                    self._waiting.popleft().set_exception(ReloadError(_STOPPING))

    async def _prepare(self, folder: Path) -> None:
        try:
            self._channel.send("reply", None, await self._switch.prepare(folder))
        except ReloadError as error:
            self._channel.send("reply", str(error), None)

    def _adopt(self) -> None:
        try:
            sent, descriptors, *_ = socket.recv_fds(self._channel.sockets, 1, 1)
        except BlockingIOError:
            return
        except ConnectionResetError:
            sent = b""
        if not sent:
            self._loop.remove_reader(self._channel.sockets.fileno())
        elif not descriptors:  # This process has too many open files.
            self._note_end()
        else:
            accepted = socket.socket(fileno=descriptors[0])
            self._spawn(self._loop.connect_accepted_socket(self._protocol, accepted))

    def _protocol(self) -> Connection:
        made = Connection(self._server.config, self._server.server_state, {})
        made.on_end = self._note_end
        return made

    def _note_end(self) -> None:
        with suppress(OSError):
            self._channel.sockets.send(b"e")

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        self._tasks.add(task := self._loop.create_task(work))
        task.add_done_callback(self._tasks.discard)
