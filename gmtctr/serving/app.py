"""The routes."""

import math
from collections.abc import AsyncIterator, Sized
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any

import pandas as pd
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from gmtctr.errors import InputError
from gmtctr.runs.mapped import OverwrittenError
from gmtctr.serving.gate import HEALTH, UPLOAD_SECONDS, Gate, refusal
from gmtctr.serving.messages import (
    SPARE_KEYS,
    Candidates,
    Entities,
    Events,
    Health,
    Ranking,
    Receipt,
    Refusal,
    Rows,
    Scores,
    as_frame,
    name_columns,
)
from gmtctr.serving.monitor import Monitor
from gmtctr.serving.service import Service
from gmtctr.serving.settings import ServerSettings


def build_app(service: Service, settings: ServerSettings, token: str | None = None) -> FastAPI:
    """The app closes `service` when it stops."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        service.close()

    app = FastAPIOffline(
        title="gmtctr",
        version="1",
        description="Click probabilities from one run, which learns of new events as they come.",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # keeps the page from calling swagger.io
        redirect_slashes=False,
        lifespan=lifespan,
        exception_handlers={
            InputError: _bad_input,
            OverwrittenError: _overwritten,
            RequestValidationError: _malformed,
            500: _failed,
        },
    )
    monitor = Monitor()
    # The gate checks the token. This only describes it, for the makers of clients.
    guarded = [Depends(HTTPBearer(auto_error=False))] if token else []
    routes = _predictor_routes(service, settings, monitor)
    app.include_router(routes, dependencies=guarded, responses=_refusals(settings))

    unready = {"model": Refusal, "description": "Warming up, or the run was overwritten."}

    @app.get(HEALTH, responses={503: unready})
    async def health() -> Health:
        """Whether the server is ready. This needs no token."""
        service.mapped.check()
        return Health(status="ok")

    @app.get("/metrics", dependencies=guarded, response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Counts and times, for Prometheus."""
        return Response(generate_latest(monitor.registry), media_type=CONTENT_TYPE_LATEST)

    description = app.openapi()
    name_columns(description["components"]["schemas"], service.predictor.columns)
    app.openapi = lambda: description  # type: ignore[method-assign]
    app.add_middleware(Gate, settings, token, service.warm, monitor, set(description["paths"]))
    return app


def _predictor_routes(service: Service, settings: ServerSettings, monitor: Monitor) -> APIRouter:
    router, predictor = APIRouter(prefix="/v1"), service.predictor
    columns = predictor.columns

    def limit(rows: Sized) -> None:
        if len(rows) > settings.max_rows:
            raise InputError(
                f"The request has {len(rows)} rows, over max_rows={settings.max_rows}. Split it."
            )

    @router.post("/score")
    async def score(body: Rows) -> Scores:
        """A click probability for each row, in order. No row becomes history."""
        limit(body.rows)
        scores = await service.scoring(
            lambda: predictor.score_targets(as_frame(body.rows, columns.scoring))
        )
        monitor.scored.inc(len(scores))
        return Scores(**_as_lists(scores.replace(math.nan, None)))

    @router.post("/rank")
    async def rank(body: Candidates) -> Ranking:
        """Candidate items for one user, the likeliest click first."""
        limit(body.items)
        if len(body.context) > len(columns.context) + SPARE_KEYS:
            raise InputError(f"context has {len(body.context):,} keys. Send those the run reads.")
        ranked = await service.scoring(
            lambda: predictor.rank(
                body.user,
                body.items,
                body.context,
                body.top,
                weights=body.weights,
                value=body.value,
            )
        )
        monitor.scored.inc(len(body.items))
        return Ranking(**_as_lists(ranked))

    @router.post("/events")
    async def events(body: Events) -> Receipt:
        """Add log rows, all or none. Once answered, they are on disk and later rows see them."""
        limit(body.rows)
        counts = await service.updating(
            lambda: predictor.add_events(as_frame(body.rows, columns.events))
        )
        for result, count in asdict(counts).items():
            monitor.events.labels(result).inc(count)
        return Receipt(**asdict(counts))

    @router.post("/entities")
    async def entities(body: Entities) -> Receipt:
        """Add users, items or other entities with their features: all the rows, or none."""
        limit(body.rows)
        counts = await service.updating(
            lambda: predictor.add_entities(body.kind, as_frame(body.rows))
        )
        return Receipt(**asdict(counts))

    return router


def _as_lists(frame: pd.DataFrame) -> dict[str, list[Any]]:
    plural = {"item": "items", "score": "scores"}
    return {plural.get(name, name): frame[name].tolist() for name in frame.columns}


def _refusals(settings: ServerSettings) -> dict[int | str, dict[str, Any]]:
    causes = {
        400: "The body is not UTF-8, or is nested too deeply.",
        401: "The token is missing or wrong.",
        403: "The server has no token, and the Host header is not a loopback name.",
        408: f"The body took over {UPLOAD_SECONDS} seconds to arrive.",
        413: f"The body is over {settings.max_bytes} bytes.",
        415: "The Content-Type is not application/json.",
        422: f"A value cannot be used, or there are over {settings.max_rows} rows.",
        503: f"Warming up, {settings.max_queue} requests under way, or an overwritten run.",
    }
    return {status: {"model": Refusal, "description": cause} for status, cause in causes.items()}


async def _bad_input(request: Request, error: InputError) -> Response:
    return refusal(422, str(error))


async def _overwritten(request: Request, error: OverwrittenError) -> Response:
    return refusal(503, str(error))


async def _malformed(request: Request, error: RequestValidationError) -> Response:
    """Names the first fault. FastAPI's own answer would repeat the whole body for each."""
    fault = error.errors()[0]
    if fault["type"] == "json_invalid":
        place = f"character {fault['loc'][-1]}"
        return refusal(422, f"The body is not JSON: {fault['ctx']['error']}, at {place}.")
    place = ".".join(str(part)[:60] for part in fault["loc"])
    return refusal(422, f"{place}: {fault['msg']}.")


async def _failed(request: Request, error: Exception) -> Response:
    return refusal(500, "The server failed. Its log has the cause.")
