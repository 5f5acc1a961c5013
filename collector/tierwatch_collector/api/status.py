"""What a client needs to know about the server before it shows anything."""

from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter

from tierwatch.api.status import Status
from tierwatch_collector.api.callers import needs
from tierwatch_collector.auth.access import Caller, Permission
from tierwatch_collector.common.clock import now
from tierwatch_collector.control import Control


def status_routes(control: Control, *, demo: bool) -> APIRouter:
    router = APIRouter(prefix="/api/v1", tags=["Health"])
    release = version("tierwatch")

    @router.get("/status")
    def status(caller: Annotated[Caller, needs(Permission.READ)]) -> Status:
        compiled = control.policies.current
        last = control.database.row("SELECT maxOrNull(received_at) AS received_at FROM spans")
        return Status(
            version=release,
            time=now(),
            timezone=compiled.policy.timezone,
            policy_version=compiled.version,
            policy_error=control.policies.error,
            last_span_at=last["received_at"],
            demo=demo,
            token_name=caller.name,
            token_role=caller.role or "",
        )

    return router
