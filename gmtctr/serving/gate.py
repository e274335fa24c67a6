"""What a request must pass before it reaches its route, and the status of each refusal."""

import asyncio
import hmac
import json
import logging
import time
from collections.abc import Awaitable, Iterable
from functools import lru_cache
from typing import TypeVar
from urllib.parse import urlsplit

from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gmtctr.errors import InputError, StoreError
from gmtctr.runs.mapped import OverwrittenError
from gmtctr.serving.reloading import ReloadError, Switch
from gmtctr.serving.settings import ServerSettings, is_loopback

log = logging.getLogger(__name__)

HEALTH, METRICS, RUN_HEADER = "/healthz", "/metrics", "Gmtctr-Run"
LIVE, READY = "/livez", "/readyz"
PROBES = {HEALTH, LIVE, READY}  # They need no token.
UPLOAD_SECONDS = 30
_LATER = {"Retry-After": "1"}
_JSON = "application/json"
_LEFT = 499  # the status of a request whose client has left, as nginx counts it

Result = TypeVar("Result")


async def unless_left(request: Request, work: Awaitable[Result]) -> Result:
    """Cancels `work` if the client leaves first. The request's body must have been read."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    leaving.add_done_callback(lambda _: working.cancel())
    try:
        return await working
    except asyncio.CancelledError:
        if leaving.done():
            raise ClientDisconnect from None
        raise
    finally:
        leaving.cancel()


class Gate:
    """ASGI middleware that checks the caller, the queue and the body, and records metrics.

    It gives each request the service that will answer it, as `scope["service"]`. It runs
    the endpoints of the `calls` itself, since FastAPI's routing would slow every ranking.
    """

    def __init__(
        self,
        app: ASGIApp,
        settings: ServerSettings,
        token: str | None,
        switch: Switch,
        calls: Iterable[APIRoute],
    ) -> None:
        self._app, self._settings, self._token = app, settings, token
        self._switch, self._monitor = switch, switch.monitor
        self._calls = {c.path: (c.endpoint, c.endpoint.__annotations__["body"]) for c in calls}
        self._routes = {*PROBES, METRICS, *self._calls}
        self._queued = 0  # only the event loop's thread changes it

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        route = scope["path"] if scope["path"] in self._routes else "other"
        start, status = time.perf_counter(), None
        scope["service"] = service = self._switch.current

        async def noting(message: Message) -> None:
            nonlocal status
            if "status" in message:
                status, run = message["status"], scope["service"].run_id.encode()
                message["headers"] = [*message["headers"], (RUN_HEADER.lower().encode(), run)]
            await send(message)

        service.requests += 1
        try:
            await self._admit(Request(scope, receive), route, noting)
        except ClientDisconnect:
            pass
        except Exception as error:
            if status:
                raise
            await _refusal(error)(scope, receive, noting)
        finally:
            service.requests -= 1
            self._monitor.requests.labels(route, status or _LEFT).inc()
            self._monitor.seconds.labels(route).observe(time.perf_counter() - start)

    async def _admit(self, request: Request, route: str, send: Send) -> None:
        if route not in PROBES:
            self._check_caller(request)
        is_api_call = request.method == "POST" and route in self._calls
        if (is_api_call or route in (HEALTH, READY)) and not request.scope["service"].warm.is_set():
            raise HTTPException(503, "The server is warming up.", _LATER)
        if not is_api_call:
            return await self._app(request.scope, request.receive, send)
        # A web page can post any other type to another site without asking first.
        if request.headers.get("content-type", "").split(";")[0].strip().lower() != _JSON:
            raise HTTPException(415, f"Send JSON, with the header Content-Type: {_JSON}.")
        if self._queued >= (limit := self._settings.max_queue):
            raise HTTPException(503, f"The queue is full (max_queue={limit}). Try again.", _LATER)
        endpoint, model = self._calls[route]
        self._queued += 1
        self._monitor.queued.set(self._queued)
        try:
            body = _parsed(await self._body(request), model)
            answer = await endpoint(body, request)
            await answer(request.scope, request.receive, send)
        finally:
            self._queued -= 1
            self._monitor.queued.set(self._queued)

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


def _parsed(body: bytes, model: type[BaseModel]) -> BaseModel:
    if not body:
        raise InputError("body: Field required. For an empty one, send {}.")
    try:
        content = json.loads(body)
    except json.JSONDecodeError as error:
        raise InputError(f"The body is not JSON: {error.msg}, at character {error.pos}.") from None
    except (ValueError, RecursionError):
        cause = "The body is not UTF-8, is nested too deeply, or has an endless number."
        raise HTTPException(400, cause) from None
    try:
        return model.model_validate(content)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = ".".join(str(part)[:60] for part in ("body", *fault["loc"]))
        raise InputError(f"{place}: {fault['msg']}.") from None


def _refusal(error: Exception) -> Response:
    cause, headers = str(error), None
    if isinstance(error, HTTPException):
        status, cause, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, StoreError | OverwrittenError):
        status, headers = 503, _LATER
    elif isinstance(error, ReloadError):
        status = 409
    elif isinstance(error, InputError):
        status = 422
    else:
        log.error("A request failed.", exc_info=error)
        status, cause = 500, "The server failed. Its log has the cause."
    # JSONResponse would fail on half a surrogate pair, which a cause may quote.
    return Response(json.dumps({"detail": cause}), status, headers, _JSON)


@lru_cache(maxsize=16)
def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
