"""What a request must pass before its body is parsed."""

import asyncio
import hmac
import json
import time
from collections.abc import Collection, Mapping
from threading import Event
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gmtctr.serving.monitor import Monitor
from gmtctr.serving.settings import ServerSettings, is_loopback

HEALTH = "/healthz"
UPLOAD_SECONDS = 30
_JSON, _LATER = "application/json", {"Retry-After": "1"}


def refusal(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    # JSONResponse would fail on half a surrogate pair, which a cause may quote.
    return Response(json.dumps({"detail": cause}), status, headers, _JSON)


class Gate:
    """ASGI middleware that checks the caller, the queue and the body, and records metrics."""

    def __init__(
        self,
        app: ASGIApp,
        settings: ServerSettings,
        token: str | None,
        warm: Event,
        monitor: Monitor,
        routes: Collection[str],
    ) -> None:
        self._app, self._settings, self._token, self._warm = app, settings, token, warm
        self._monitor, self._routes = monitor, routes
        self._queued = 0  # only the event loop's thread changes it
        monitor.queued.set_function(lambda: self._queued)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        route = scope["path"] if scope["path"] in self._routes else "other"
        start, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._admit(Request(scope, receive), route, noting)
        except HTTPException as error:
            await refusal(error.status_code, error.detail, error.headers)(scope, receive, noting)
        except ClientDisconnect:
            status = 499  # as nginx counts it
        finally:
            self._monitor.requests.labels(route, status).inc()
            self._monitor.seconds.labels(route).observe(time.perf_counter() - start)

    async def _admit(self, request: Request, route: str, send: Send) -> None:
        if route != HEALTH:
            self._check_caller(request)
        is_api_call = request.method == "POST" and route.startswith("/v1/")
        if (is_api_call or route == HEALTH) and not self._warm.is_set():
            raise HTTPException(503, "The server is warming up.", _LATER)
        if not is_api_call:
            return await self._app(request.scope, request.receive, send)
        # A web page can post any other type to another site without asking first.
        if request.headers.get("content-type", "").split(";")[0].strip().lower() != _JSON:
            raise HTTPException(415, f"Send JSON, with the header Content-Type: {_JSON}.")
        if self._queued >= (limit := self._settings.max_queue):
            raise HTTPException(503, f"The queue is full (max_queue={limit}). Try again.", _LATER)
        self._queued += 1
        try:
            unread = [{"type": "http.request", "body": await self._body(request)}]

            async def replay_body() -> Message:
                return unread.pop() if unread else await request.receive()

            await self._app(request.scope, replay_body, send)
        finally:
            self._queued -= 1

    def _check_caller(self, request: Request) -> None:
        if self._token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            right = hmac.compare_digest(given.strip().encode(), self._token.encode())
            if scheme.lower() != "bearer" or not right:
                cause = "The token is missing or wrong. Send Authorization: Bearer TOKEN."
                raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
        elif not _names_loopback(request.headers.get("host", "localhost")):
            # A web page can point its own name at 127.0.0.1, and then read the answers.
            raise HTTPException(403, "With no token, the Host must be localhost or 127.0.0.1.")

    async def _body(self, request: Request) -> bytes:
        limit, body = self._settings.max_bytes, bytearray()
        too_large = HTTPException(413, f"The body is over max_bytes={limit}. Send fewer rows.")
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > limit:
                        raise too_large
        except TimeoutError:
            cause = f"The body did not arrive within {UPLOAD_SECONDS} seconds."
            raise HTTPException(408, cause, {"Connection": "close"}) from None
        return bytes(body)


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
