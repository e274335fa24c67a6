"""The routes."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sized
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json

from gmtctr.errors import InputError
from gmtctr.inference.adding import Addition
from gmtctr.serving.gate import (
    HEALTH,
    LIVE,
    METRICS,
    PROBES,
    READY,
    RUN_HEADER,
    UPLOAD_SECONDS,
    Gate,
    unless_left,
)
from gmtctr.serving.messages import (
    SPARE_KEYS,
    Candidates,
    Entities,
    Events,
    Health,
    ListRequest,
    Ranking,
    Receipt,
    Refusal,
    Reload,
    Reloaded,
    Rows,
    Scores,
    SimilarRequest,
    as_records,
    check_lengths,
    name_columns,
)
from gmtctr.serving.reloading import Switch
from gmtctr.serving.service import Service
from gmtctr.serving.settings import ServerSettings


def build_app(
    switch: Switch,
    settings: ServerSettings,
    token: str | None = None,
    reload_all: Callable[[], Awaitable[Reloaded]] | None = None,
) -> FastAPI:
    """The app closes `switch` when it stops. One of several workers gives `reload_all`."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async def keep_gauges() -> None:
            """Another worker may be the one that is asked for them."""
            while True:
                switch.current.note_status()
                await asyncio.sleep(1)

        keeping = asyncio.create_task(keep_gauges())
        yield
        keeping.cancel()
        await switch.close()

    app = FastAPIOffline(
        title="gmtctr",
        version="1",
        description="Click probabilities from a run, which learns of new events as they come. "
        f"The header {RUN_HEADER} of each answer has the ID of the run that gave it.",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # keeps the page from calling swagger.io
        redirect_slashes=False,
        lifespan=lifespan,
    )
    refusals = _refusals(settings)
    _add_predictor_routes(app, switch, settings, refusals)

    kept = {"model": Refusal, "description": "The new run is refused, and the old one goes on."}
    refused = refusals | {409: kept}

    @app.post("/v1/reload", response_model=Reloaded, responses=dict(sorted(refused.items())))
    async def reload(body: Reload, request: Request) -> Response:
        """Load the run that run= now names, warm it, and answer with it from then on."""
        outcome = await (reload_all or switch.reload)()
        request.scope["service"] = switch.current
        return _answer(outcome.model_dump())

    unready = {"model": Refusal, "description": "Warming up, or the run or its store is unusable."}

    @app.get(HEALTH, responses={503: unready})
    async def health(request: Request) -> Health:
        """Whether the server can score and store events. This needs no token."""
        _service(request).check_health()
        return Health(status="ok")

    @app.get(LIVE)
    async def live() -> Health:
        """Whether the process answers, even while it warms up. This needs no token."""
        return Health(status="ok")

    @app.get(READY, responses={503: unready | {"description": "Warming up, or no usable run."}})
    async def ready(request: Request) -> Health:
        """Whether the server can score, even if its store is down. This needs no token."""
        _service(request).scorer.mapped.check()
        return Health(status="ok")

    @app.get(METRICS, response_class=PlainTextResponse)
    async def metrics(request: Request) -> Response:
        """Counts and times, for Prometheus."""
        _service(request).note_status()
        return Response(switch.monitor.text(), media_type=CONTENT_TYPE_LATEST)

    description = app.openapi()
    name_columns(description["components"]["schemas"], switch.current.scorer.columns)
    if token:
        _describe_token(description)
    app.openapi = lambda: description  # type: ignore[method-assign]
    calls = [
        route for route in app.routes if isinstance(route, APIRoute) and route.methods == {"POST"}
    ]
    app.add_middleware(Gate, settings, token, switch, calls)
    return app


def _add_predictor_routes(
    app: FastAPI, switch: Switch, settings: ServerSettings, refusals: dict[int | str, Any]
) -> None:
    columns = switch.current.scorer.columns  # A reload keeps them.

    def limit(rows: Sized) -> None:
        if len(rows) > settings.max_rows:
            raise InputError(
                f"The request has {len(rows)} rows, over max_rows={settings.max_rows}. Split it."
            )

    def check_context(context: Mapping[str, Any], *items: Mapping[str, Any]) -> None:
        if len(context) > len(columns.context) + SPARE_KEYS:
            raise InputError(f"context has {len(context):,} keys. Send those the run reads.")
        check_lengths("context and items", [context, *items], columns.context)

    @app.post("/v1/score", response_model=Scores, responses=refusals)
    async def score(body: Rows, request: Request) -> Response:
        """A click probability for each row, in order. No row becomes history."""
        limit(body.rows)
        check_lengths("rows", body.rows, columns.context)
        rows = as_records(body.rows, columns.scoring).to_frame()
        scores = await unless_left(request, _service(request).score(rows))
        return _answer({str(name): _or_null(column.tolist()) for name, column in scores.items()})

    @app.post("/v1/rank", response_model=Ranking, responses=refusals)
    async def rank(body: Candidates, request: Request) -> Response:
        """Candidate items for one user, the likeliest click first."""
        limit(body.items)
        check_context(body.context, *(item for item in body.items if isinstance(item, dict)))
        return _answer(await unless_left(request, _service(request).rank(body)))

    @app.post("/v1/recommend", response_model=Ranking, responses=refusals)
    async def recommend(body: ListRequest, request: Request) -> Response:
        """The best items of the whole catalogue for one user, in order of `utility`."""
        check_context(body.context)
        return _answer(await unless_left(request, _service(request).recommend(body)))

    @app.post("/v1/similar", response_model=Ranking, responses=refusals)
    async def similar(body: SimilarRequest, request: Request) -> Response:
        """The items that are most like one item, with their similarities as `scores`."""
        check_context(body.context)
        return _answer(await unless_left(request, _service(request).similar(body)))

    @app.post("/v1/events", response_model=Receipt, responses=refusals)
    async def events(body: Events, request: Request) -> Response:
        """Add log rows, all or none. Once answered, they are on disk and later rows see them."""
        limit(body.rows)
        check_lengths("rows", body.rows, columns.context)
        addition = Addition(as_records(body.rows, columns.events), body.correct)
        counts = vars(await _service(request).add_events(addition))
        for result, count in counts.items():
            switch.monitor.events.labels(result).inc(count)
        return _answer(counts)

    @app.post("/v1/entities", response_model=Receipt, responses=refusals)
    async def entities(body: Entities, request: Request) -> Response:
        """Add users, items or other entities with their features: all the rows, or none."""
        limit(body.rows)
        rows = as_records(body.rows).to_frame()
        return _answer(asdict(await _service(request).add_entities(body.kind, rows)))


def _service(request: Request) -> Service:
    return request.scope["service"]


def _answer(members: Mapping[str, Any]) -> Response:
    """FastAPI would check each value against the answer's model again."""
    plural = {"item": "items", "score": "scores"}
    body = to_json({plural.get(name, name): value for name, value in members.items()})
    return Response(body, media_type="application/json")


def _or_null(scores: Iterable[float]) -> list[float | None]:
    return [None if math.isnan(score) else score for score in scores]


def _describe_token(description: dict[str, Any]) -> None:
    """The gate checks the token. This only describes it, for the makers of clients."""
    scheme = {"type": "http", "scheme": "bearer"}
    description["components"]["securitySchemes"] = {"HTTPBearer": scheme}
    for path in description["paths"].keys() - PROBES:
        for operation in description["paths"][path].values():
            operation["security"] = [{"HTTPBearer": []}]


def _refusals(settings: ServerSettings) -> dict[int | str, dict[str, Any]]:
    causes = {
        400: "The body is not UTF-8, or is nested too deeply.",
        401: "The token is missing or wrong.",
        403: "The server has no token, and the Host header is not a loopback name.",
        408: f"The body took over {UPLOAD_SECONDS} seconds to arrive.",
        413: f"The body is over {settings.max_bytes} bytes.",
        415: "The Content-Type is not application/json.",
        422: f"A value cannot be used, or there are over {settings.max_rows} rows.",
        503: f"Warming up, {settings.max_queue} requests under way, or no usable run or store.",
    }
    return {status: {"model": Refusal, "description": cause} for status, cause in causes.items()}
