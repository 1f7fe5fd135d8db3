"""The routes."""

import logging
from importlib import metadata
from typing import Annotated, Any

from fastapi import Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from nssr_jax.server import bodies
from nssr_jax.server.journal import Event
from nssr_jax.server.service import Service
from nssr_jax.serving.query import Query
from nssr_jax.serving.recommender import Recommendation
from nssr_jax.tables import printable

REFUSED: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "Refused, and nothing was changed. `detail` has the cause."},
    "5XX": {"description": "Overloaded (503), or the journal cannot be written (507). Try again."},
}

logger = logging.getLogger(__name__)


def application(service: Service, registry: CollectorRegistry, has_token: bool) -> FastAPI:
    app = FastAPI(title="nssr serve", version=metadata.version("nssr-jax"), redoc_url=None, responses=REFUSED)
    app.router.redirect_slashes = False

    @app.post("/recommend")
    async def recommend(body: bodies.Recommend) -> Recommendation:
        """What is likely to come next for a user, a history or both; with neither, the most popular items."""
        return await service.answer(Query(**vars(body)))

    @app.post("/events")
    async def events(body: Annotated[bodies.Events, Body()]) -> dict[str, int]:
        """Write events to disk and learn them, all or none. `accepted` counts those that were new."""
        now = service.now()
        timed = [Event(e.user, e.item, now if e.time is None else int(e.time), e.type, e.id) for e in body]
        return {"accepted": await service.record(timed)}

    @app.post("/similar")
    async def similar(body: bodies.Similar) -> Recommendation:
        """The items most like one."""
        return service.live.similar_items(**vars(body))

    @app.put("/unavailable")
    async def unavailable(body: Annotated[bodies.Unavailable, Body()]) -> dict[str, int]:
        """Never list these items, until the next such call."""
        await service.set_unavailable(body)
        return {"unavailable": len(set(body))}

    @app.delete("/users/{id:path}")
    async def delete_user(id: bodies.Text) -> dict[str, int]:
        """Remove a user's events and history, also from later fits. `deleted` counts the journal's events."""
        return {"deleted": await service.delete(id)}

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers while lists are served."""
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """In Prometheus's format."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    for kind in (RequestValidationError, ValueError, OSError):
        app.add_exception_handler(kind, _refusal)
    if has_token:  # for the page's Authorize button; the guard does the checking
        schema = app.openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return app


async def _refusal(request: Request, error: Exception) -> Response:
    """One line, which does not repeat the body."""
    if isinstance(error, OSError):
        logger.error("a write was refused: %s", error)
        return JSONResponse({"detail": "nothing was written: the disk is full or failing"}, 507)
    cause = str(error)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}"
    return JSONResponse({"detail": printable(cause[:500])}, 422)
