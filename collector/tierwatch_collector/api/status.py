"""What a client needs to know about the server before it shows anything."""

from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter

from tierwatch.api.status import Status
from tierwatch_collector.api.callers import needs
from tierwatch_collector.auth.access import Caller, Permission
from tierwatch_collector.common.clock import now
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.store.database import Database


def status_routes(database: Database, policies: PolicySource, *, demo: bool) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Health"])
    release = version("tierwatch")

    @router.get("/status")
    def status(caller: Annotated[Caller, needs(Permission.READ)]) -> Status:
        compiled = policies.current
        last = database.row("SELECT maxOrNull(received_at) AS received_at FROM spans")
        return Status(
            version=release,
            time=now(),
            timezone=compiled.policy.timezone,
            policy_version=compiled.version,
            policy_error=policies.error,
            last_span_at=last["received_at"],
            demo=demo,
            token_name=caller.name,
            token_role=caller.role or "",
        )

    return router
