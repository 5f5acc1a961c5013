"""The HTTP application, with the routes that every role has."""

import logging
from collections.abc import Callable, Iterable
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.exceptions import HTTPException

from tierwatch_collector.api.callers import needs
from tierwatch_collector.api.guards import checked_json, limited_bodies, only_local_names
from tierwatch_collector.api.replies import error_reply, refusal
from tierwatch_collector.auth.access import Access, Permission
from tierwatch_collector.auth.caller import Caller
from tierwatch_collector.auth.scope import Scope
from tierwatch_collector.common.errors import Invalid, Refused, Unavailable
from tierwatch_collector.store.call_feed import CallFeed
from tierwatch_collector.store.database import Database, StoreUnavailable

log = logging.getLogger(__name__)


def create_app(
    database: Database,
    access: Access,
    scope_of: Callable[[Caller], Scope],
    feed: CallFeed | None,
    routers: Iterable[APIRouter],
    registry: CollectorRegistry,
    max_body_mib: int,
) -> FastAPI:
    """`feed` is None in a process that only ingests, which has no routes that read calls."""
    app = FastAPI(
        title="tierwatch",
        version=version("tierwatch"),
        # These pages load their scripts from another site.
        docs_url=None,
        redoc_url=None,
        # With OTEL_* set for the agents on this host, each export would cause another.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.access, app.state.scope_of = access, scope_of
    app.state.database, app.state.feed = database, feed
    # The last to be added is the first to see a request.
    app.add_middleware(checked_json, access)
    app.add_middleware(limited_bodies, max_body_mib)
    if access.trusts_loopback:
        app.add_middleware(only_local_names)
    for router in routers:
        app.include_router(router)

    @app.get("/healthz", tags=["Health"])
    async def healthz() -> dict[str, str]:
        """The process is alive."""
        return {"status": "ok"}

    @app.get("/readyz", tags=["Health"])
    def readyz() -> dict[str, str]:
        """The process is alive, and ClickHouse answers."""
        database.rows("SELECT 1")
        return {"status": "ok"}

    @app.get("/metrics", tags=["Health"], dependencies=[needs(Permission.READ)])
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(Refused)
    async def refused(request: Request, error: Refused) -> Response:
        return refusal(request, error)

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        return error_reply(request, error.status_code, error.detail, error.headers)

    @app.exception_handler(Exception)
    async def failed(request: Request, _: Exception) -> Response:
        # Starlette raises the error again after this answer, so it is still logged.
        return error_reply(request, 500, "the server failed: see its log")

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        # FastAPI's own answer echoes the input, which may hold a secret.
        faults = (
            f"{'.'.join(map(str, fault['loc'][1:] or fault['loc']))}: {fault['msg']}"
            for fault in error.errors()[:10]
        )
        return await refused(request, Invalid("; ".join(faults)))

    @app.exception_handler(StoreUnavailable)
    async def unavailable(request: Request, error: StoreUnavailable) -> Response:
        log.error("%s failed: %s", request.url.path, error)
        return await refused(request, Unavailable("the store is unavailable"))

    return app
