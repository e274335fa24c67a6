"""Closes connections that would otherwise stay for ever. uvicorn times out only an idle one."""

import asyncio
from collections.abc import Callable

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALL_SECONDS = 30
_MAX_HEAD = 1 << 20  # bytes of a request's line and headers, which httptools does not limit


class Connection(HttpToolsProtocol):
    """A client has `STALL_SECONDS` to take an answer and to send the head of its next request.

    The gate limits the time for a body. The time that the server takes is not limited.
    """

    _head: int | None = None  # the bytes so far, while a head arrives
    on_end: Callable[[], None] | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(STALL_SECONDS, self._expire)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)
        if self.on_end:
            self.on_end()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head is not None:
            self._head += len(data)
            if self._head > _MAX_HEAD:
                self.transport.abort()

    def on_message_begin(self) -> None:
        self._head = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head = None
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        self._restart_timer()
        super().on_response_complete()

    def _restart_timer(self) -> None:
        self._timer.cancel()
        self._timer = self.loop.call_later(STALL_SECONDS, self._expire)

    def _expire(self) -> None:
        if self.cycle and not self.cycle.response_complete and not self.flow.write_paused:
            self._restart_timer()
        else:
            self.transport.abort()  # `close` would wait for the client to read
